use yodel_core::{Difference, Exit, Result, Role, counted};
use yodel_engine::Target;
use yodel_engine::drift::{self, Against, DriftReport};

use crate::output::{CAUTION, DANGER, GOOD, Page, Report, STRONG};
use crate::{Context, view};

/// List what was changed on the server by hand; exits 2 if anything was
#[derive(clap::Args)]
#[command(after_help = "Example:\n  yodel drift prod")]
pub struct Drift {
    #[arg(value_name = "ENV")]
    environment: String,
    /// What to compare with [default: history; schema in a declarative project]
    #[arg(long, value_parser = ["history", "schema"])]
    against: Option<String>,
}

impl Drift {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let project = context.project()?;
        let against = self.against.map(|word| match &*word {
            "schema" => Against::Schema,
            _ => Against::History,
        });
        let mut target = Target::named(&project, &self.environment, Role::Reader)?;
        Ok(context.console.report(&drift::drift(&mut target, against)?))
    }
}

impl Report for DriftReport {
    fn text(&self, page: &mut Page) {
        let found = &self.comparison;
        let against = match self.against {
            Against::History => "what was applied",
            Against::Schema => "schema/",
        };
        let environment = view::plan::environment(&self.environment, &self.server);
        page.styled(STRONG, 0, format_args!("{environment}, against {against}"));
        self.warnings.iter().for_each(|warning| page.warning(warning));
        let objects: Vec<_> = found.changes.chunk_by(|a, b| a.object == b.object).collect();
        for changes in &objects {
            page.gap();
            page.styled(DANGER, 0, &changes[0].object);
            changes.iter().for_each(|change| values(page, change));
        }
        if !found.regrants.is_empty() {
            page.gap();
            page.line("To put the privileges back:");
            found.regrants.iter().for_each(|sql| page.indented(2, format_args!("{sql};")));
        }
        for unsettled in &found.unsettled {
            page.gap();
            let (object, reason) = (&unsettled.difference.object, &unsettled.reason);
            page.styled(CAUTION, 0, format_args!("{object}: cannot compare: {reason}"));
            values(page, &unsettled.difference);
        }
        if !found.undeclared.is_empty() {
            page.gap();
            page.line("Not declared, which is no drift (`ignore` in yodel.toml hides them):");
            let names: Vec<_> = found.undeclared.iter().map(ToString::to_string).collect();
            view::some_of(page, 2, &names);
        }
        page.gap();
        let compared = counted(self.compared, "object");
        match self.exit() {
            Exit::Done => page.styled(GOOD, 0, format_args!("No drift in {compared}.")),
            Exit::Manual => page.line(format_args!("Drift in {} of {compared}.", objects.len())),
            _ => page.line(
                "These may be the same, or not. If they are, declare them as the server has them.",
            ),
        }
    }

    fn exit(&self) -> Exit {
        DriftReport::exit(self)
    }
}

fn values(page: &mut Page, difference: &Difference) {
    let Some(property) = &difference.property else {
        return match &difference.found {
            Some(sql) => page.indented(2, format_args!("added: {sql}")),
            None => page.indented(2, "missing"),
        };
    };
    page.indented(2, property);
    for (side, value) in [("expected:", &difference.expected), ("found:", &difference.found)] {
        let value = value.as_deref().unwrap_or("none").replace('\n', "\n          ");
        page.indented(4, format_args!("{side:9} {value}"));
    }
}
