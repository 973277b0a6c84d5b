//! A backfill: the user's own statements, run a batch at a time.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use yodel_core::backfill::{Backfill, WaitWhile};
use yodel_core::data::{Batch, DataJob, Procedure, Receipt, Receipts};
use yodel_core::{Error, Progress, Result, Server, Watch};

use super::batches::{Batches, Bounds, Position};
use crate::run::checks::unmet;

const FILL: &str = "backfill";
const POLL: Duration = Duration::from_millis(250);

/// The programs that a backfill may name, from the config that the gate trusts.
#[derive(Clone, Debug, Default)]
pub struct Commands {
    pub folder: PathBuf,
    pub environment: String,
    pub by_name: BTreeMap<String, Vec<String>>,
}

pub(super) fn command(commands: &Commands, name: &str) -> Result<Command> {
    let found = commands.by_name.get(name).and_then(|words| words.split_first());
    let (program, arguments) = found.ok_or_else(|| {
        Error::refused(format!("yodel.toml at the base commit has no command `{name}`")).hint(
            format!("merge `commands.{name} = [\"<program>\"]` first, in a change of its own"),
        )
    })?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&commands.folder).env("YODEL_ENV", &commands.environment);
    // Standard output may be kept for a JSON report.
    command.stdin(Stdio::null()).stdout(std::io::stderr());
    Ok(command)
}

pub(super) struct Run<'a> {
    server: &'a mut dyn Server,
    job: &'a DataJob<'a>,
    commands: &'a Commands,
    form: Backfill,
    settings: BTreeMap<String, String>,
    /// `None` until the first batch of this run.
    batches: Option<Batches>,
}

impl<'a> Run<'a> {
    pub fn new(
        server: &'a mut dyn Server,
        job: &'a DataJob,
        commands: &'a Commands,
    ) -> Result<Self> {
        let form = Backfill::of(job.step)?;
        Ok(Self { server, job, commands, settings: form.settings(), form, batches: None })
    }

    fn fill(&mut self, bounds: &Bounds, sql: &str) -> Result<String> {
        let mover = self.server.mover();
        bounds.fill(sql, &|text| mover.literal(text))
    }

    fn statements(&mut self, bounds: &Bounds) -> Result<Vec<String>> {
        let mover = self.server.mover();
        let written = self.form.statements().into_iter();
        written.map(|sql| bounds.fill(sql, &|text| mover.literal(text))).collect()
    }

    fn start(&mut self, receipts: &Receipts) -> Result<Batches> {
        let batches = Batches::of(&self.form, self.server, FILL, receipts)?;
        if batches.end_inclusively() {
            // Better now than at the last batch.
            self.statements(&Bounds::Last { from: String::new(), to: String::new() })?;
        }
        Ok(batches)
    }

    fn check(&mut self, bounds: &Bounds) -> Result<()> {
        let Some(check) = self.form.check.clone() else { return Ok(()) };
        let sql = self.fill(bounds, &check.sql)?;
        match unmet(&check.expect, self.server.first_row(&sql)?) {
            None => Ok(()),
            Some(fault) => {
                Err(Error::new(format!("the check after the batch {} {fault}", bounds.describe()))
                    .hint(format!("the query is: {sql}")))
            }
        }
    }

    fn wait_for_room(&mut self, watch: &Watch) -> Result<()> {
        let Some(WaitWhile { sql, above }) = &self.form.wait_while else { return Ok(()) };
        let started = Instant::now();
        loop {
            // No row, or NULL, is what a query for replica lag gives where there is no replica.
            let cell = self.server.first_row(sql)?.and_then(|row| row.into_iter().next()?);
            let number = cell.map(|text| text.parse::<f64>()).transpose();
            let number = number.map_err(|_| Error::new("`waitWhile` did not return a number"))?;
            let Some(number) = number.filter(|number| number > above) else { return Ok(()) };
            (watch.report)(Progress::Working {
                elapsed: started.elapsed(),
                phase: None,
                done: None,
                waits_for: vec![format!("`waitWhile` to fall from {number} to {above}")],
            });
            watch.rest(POLL)?;
        }
    }

    fn run_command(&self, bounds: &Bounds) -> Result<()> {
        let Some(name) = &self.form.command else { return Ok(()) };
        let status = command(self.commands, name)?.envs(bounds.variables()).status();
        match status.map_err(|cause| Error::new(format!("cannot run `{name}`: {cause}")))? {
            status if status.success() => Ok(()),
            status => Err(Error::new(format!("the command `{name}` ended with {status}"))),
        }
    }

    fn send(
        &mut self,
        statements: Vec<String>,
        receipt: Receipt,
        receipts: &mut Receipts,
        watch: &Watch,
    ) -> Result<()> {
        let batch =
            Batch { statements, settings: &self.settings, idempotent: self.form.idempotent };
        self.server.mover().run_batch(self.job, &batch, receipt, receipts, watch)
    }
}

impl Procedure for Run<'_> {
    fn phases(&self) -> &'static [&'static str] {
        &[FILL]
    }

    fn advance(&mut self, _: &'static str, receipts: &mut Receipts, watch: &Watch) -> Result<()> {
        let previous: Position =
            receipts.newest_of(FILL).map(Receipt::state).transpose()?.unwrap_or_default();
        // Here and not after the batch, so that a run that is resumed checks it again.
        if let Some(bounds) = &previous.batch {
            self.check(bounds)?;
        }
        let is_first = self.batches.is_none();
        let mut batches = self.batches.take().map_or_else(|| self.start(receipts), Ok)?;
        let next = batches.next(self.server, previous)?;
        self.batches = Some(batches);
        let receipt = receipts.next(FILL);
        let Some((next, bounds)) = next.and_then(|next| {
            let bounds = next.position.batch.clone()?;
            Some((next, bounds))
        }) else {
            return self.send(Vec::new(), receipt.ending_phase(), receipts, watch);
        };
        if !is_first {
            watch.rest(self.form.pause()?)?;
        }
        self.wait_for_room(watch)?;
        let receipt = Receipt {
            batch: next.name,
            batches: receipt.batches + 1,
            share: Some(next.share),
            ..receipt.with_state(&next.position)
        };
        let statements = self.statements(&bounds)?;
        self.run_command(&bounds)
            .and_then(|()| self.send(statements, receipt, receipts, watch))
            .map_err(|error| error.context(format!("the batch {}", bounds.describe())))
    }

    fn stop(&mut self, _: &mut Receipts) -> Result<()> {
        Ok(())
    }

    fn summary(&self, receipts: &Receipts) -> BTreeMap<&'static str, serde_json::Value> {
        [("rows", receipts.next(FILL).rows.into())].into()
    }
}
