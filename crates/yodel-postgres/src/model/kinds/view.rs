//! Views and materialized views: relations whose rows a query gives.

use pg_query::Node;
use pg_query::protobuf::{CreateTableAsStmt, ObjectType, ViewCheckOption, ViewStmt};
use yodel_core::Class;

use super::Change;
use super::options::Options;
use super::table::Table;
use crate::model::code::Output;
use crate::model::name::quoted_list;
use crate::model::object::{Clauses, Properties};
use crate::model::run::{
    ACCESS_EXCLUSIVE, IfExists, Mode, Ran, Refusal, Run, invalid, is_system_relation, required,
};
use crate::model::{Catalog, Code, Hint, Hold, Key, Kind, Name, Need, Visitor};
use crate::sql::{Span, quote_ident, strings};

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub code: Code,
    /// The list of names after the view's own.
    pub aliases: Vec<String>,
    /// `WITH NO DATA`.
    pub starts_empty: Hint<bool>,
    /// No `*` hides columns from the model.
    pub is_known: Hint<bool>,
}

impl Query {
    pub fn describe(&self, properties: &mut Properties) {
        let code = match quoted_list(&self.aliases) {
            none if none.is_empty() => self.code.clone(),
            aliases => Code::query(format!("SELECT * FROM ({}\n) named ({aliases})", self.code)),
        };
        properties.code("query", Some(&code), None);
    }

    pub fn visit(&mut self, visitor: &mut dyn Visitor) {
        visitor.code(&mut self.code, None, Hold::Type);
        if self.code.text().to_ascii_lowercase().contains("group") {
            let relations =
                self.code.mentions().into_iter().filter(|mention| mention.space == Kind::Table);
            relations.for_each(|relation| visitor.need(Need::PrimaryKey(relation.target())));
        }
    }

    fn outputs(&self, catalog: &Catalog) -> Option<Vec<Output>> {
        let mut outputs = self.code.bind(catalog, None).outputs?;
        outputs
            .iter_mut()
            .zip(&self.aliases)
            .for_each(|(output, alias)| output.name.clone_from(alias));
        Some(outputs)
    }

    /// Whether `CREATE OR REPLACE` is sure to work: no output moves or changes its type.
    pub fn can_become(&self, new: &Self, change: &Change) -> bool {
        let outputs = || self.outputs(change.now).zip(new.outputs(change.target));
        self == new
            || (change.key.kind == Kind::View
                && outputs().is_some_and(|(old, new)| new.starts_with(&old)))
    }

    pub fn create(&self, key: &Key, view: &Table, or_replace: bool) -> String {
        let mut options = view.options.clone();
        let check = options
            .0
            .shift_remove("check_option")
            .map(|option| format!("\n  WITH {} CHECK OPTION", option.to_uppercase()));
        let head = Clauses::new("CREATE")
            .when(or_replace, "OR REPLACE")
            .push(key.sql())
            .group("", quoted_list(&self.aliases))
            .name("USING", &view.access_method)
            .group("WITH", options.parameters())
            .name("TABLESPACE", &view.tablespace);
        let empty = if *self.starts_empty { "\n  WITH NO DATA" } else { "" };
        format!("{} AS\n{}{}{empty}", head.0, self.code, check.unwrap_or_default())
    }
}

impl Run<'_> {
    pub fn create_view(&mut self, statement: &ViewStmt) -> Ran {
        let relation = required(statement.view.as_ref())?;
        let key = Key::new(Kind::View, self.new_relation(relation));
        if !self.may_create(&key, IfExists::of(false, statement.replace))? {
            return Ok(());
        }
        let mut options = Options::of(&statement.options);
        options
            .0
            .get_mut("check_option")
            .into_iter()
            .for_each(|option| option.make_ascii_lowercase());
        let mut text = self.text.at(relation.location).after("as");
        if statement.with_check_option() != ViewCheckOption::NoCheckOption {
            let is_local = statement.with_check_option() == ViewCheckOption::LocalCheckOption;
            options.0.insert(
                "check_option".to_owned(),
                if is_local { "local" } else { "cascaded" }.to_owned(),
            );
            text =
                text.drop_last(2).strip_suffix(&["local"]).strip_suffix(&["cascaded"]).drop_last(1);
        }
        let mut view = match self
            .text
            .until(usize::try_from(relation.location).unwrap_or(0))
            .tokens()
            .any(|word| word.is("recursive"))
        {
            false => self.read_view(text, &statement.aliases)?,
            true => {
                let (name, columns) =
                    (quote_ident(&key.name.name), quoted_list(&strings(&statement.aliases)));
                let query = format!(
                    "WITH RECURSIVE {name}({columns}) AS ({}\n) SELECT {columns} FROM {name}",
                    text.text()
                );
                self.read_view(Span::new(&query), &[])?
            }
        };
        view.options = options;
        if let Some(old) = self.catalog().table(&key.name) {
            let is_known = old.column_names().is_some() && view.column_names().is_some();
            if is_known && !view.columns.keys().take(old.columns.len()).eq(old.columns.keys()) {
                return Err(invalid(format!(
                    "OR REPLACE can only add columns at the end of {key}"
                ))
                .hint("drop the view and create it again"));
            }
            view.columns
                .extend(old.columns.iter().map(|(name, column)| (name.clone(), column.clone())));
            self.lock(&key.name, ACCESS_EXCLUSIVE);
        }
        self.create(key, view, relation.location);
        Ok(())
    }

    pub fn create_from_query(&mut self, statement: &CreateTableAsStmt) -> Ran {
        let into = required(statement.into.as_deref())?;
        let relation = required(into.rel.as_ref())?;
        let name = self.new_relation(relation);
        if statement.objtype() != ObjectType::ObjectMatview {
            return self.create_table_from_query(name, statement, into);
        }
        let key = Key::new(Kind::MaterializedView, name);
        if self.may_create(&key, IfExists::of(statement.if_not_exists, false))? {
            let text = self
                .text
                .at(relation.location)
                .after("as")
                .strip_suffix(&["with", "data"])
                .strip_suffix(&["with", "no", "data"]);
            let mut view = self.read_view(text, &into.col_names)?;
            view.query.iter_mut().for_each(|query| *query.starts_empty = into.skip_data);
            view.options = Options::of(&into.options);
            (view.access_method, view.tablespace) =
                (self.access_method(&into.access_method), self.tablespace(&into.table_space_name));
            self.effect.scans = !into.skip_data;
            self.create(key.clone(), view, relation.location);
            if self.effect.classes.contains(&Class::Rewrite) {
                let rule = &yodel_core::lint::rules::PG_REWRITE;
                self.hazard(
                    rule,
                    format!("readers of {key} wait while it is filled"),
                    "make a new one under another name, and move its readers over",
                );
            }
        }
        Ok(())
    }

    fn read_view(&mut self, text: Span, aliases: &[Node]) -> Ran<Table> {
        let code = Code::query(text.text());
        let is_placed = |run: &Self, name: &Name| {
            run.catalog().relation(name).is_some() || is_system_relation(name)
        };
        if !self.lenient && !self.model.session.has_plain_path() {
            let bare = code
                .mentions()
                .into_iter()
                .filter(|mention| mention.space == Kind::Table && mention.schema.is_none());
            let mut names = bare
                .filter(|mention| !mention.name.starts_with("pg_"))
                .map(|mention| self.resolve(Kind::Table, &[mention.name]));
            names
                .find(|name| !is_placed(self, name))
                .map_or(Ok(()), |name| Err(Refusal::missing("table", &name)))?;
        }
        let code = self.qualified(code);
        let binding = code.bind(self.catalog(), None);
        if self.mode != Mode::Restore {
            let relations =
                code.mentions().into_iter().filter(|mention| mention.space == Kind::Table);
            for name in relations.map(|mention| mention.target()) {
                // A `*` means the columns that are there when the view is made.
                if !self.lenient && code.text().contains('*') && !is_placed(self, &name) {
                    return Err(Refusal::missing("table", &name));
                }
                self.assume(&name, false)?;
            }
        }
        let mut names: Vec<_> =
            binding.outputs.iter().flatten().map(|output| output.name.clone()).collect();
        let mut aliases = strings(aliases);
        if names.starts_with(&aliases) {
            aliases.clear();
        }
        names.splice(..aliases.len().min(names.len()), aliases.iter().cloned());
        let is_known = Hint(binding.outputs.is_some());
        let mut view = Table {
            query: Some(Query {
                code: code.edited(binding.stars),
                aliases,
                starts_empty: Hint(false),
                is_known,
            }),
            ..Table::default()
        };
        view.columns.extend(names.into_iter().map(|name| (name, Default::default())));
        Ok(view)
    }
}
