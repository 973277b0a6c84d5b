//! A rename after which a twin column keeps the old name working.

use pg_query::NodeEnum;
use pg_query::protobuf::ObjectType;
use yodel_core::Result;

use super::{Shadow, Work, table_key, unfit};
use crate::model::Model;
use crate::model::run::{Mode, Run};
use crate::sql::{self, quote_ident};

impl Work {
    pub(super) fn rename(&mut self, before: &Model, statements: &[String]) -> Result<()> {
        let shape = || unfit("it must rename one stored column");
        let [statement] = statements else { return Err(shape()) };
        let NodeEnum::RenameStmt(rename) = sql::parse(statement)? else { return Err(shape()) };
        let relation = rename
            .relation
            .as_ref()
            .filter(|_| rename.rename_type() == ObjectType::ObjectColumn)
            .ok_or_else(shape)?;
        let table = Run::new(&mut before.clone(), Mode::Migrate, statement).relation_name(relation);
        let (old, key) = (&rename.subname, table_key(&table));
        let column = before
            .catalog
            .table(&table)
            .and_then(|body| body.columns.get(old))
            .filter(|column| column.generated.is_none())
            .ok_or_else(shape)?;
        let working = self.working(old, "");
        let [twin, real, copy] = [old, &rename.newname, &working].map(|name| quote_ident(name));
        self.switch.extend([statement.clone(), key.renaming_column(&working, old)]);
        // The first trigger shows the table's own what a writer put in the twin. The last copies back.
        let body = format!(
            "BEGIN
               IF TG_NARGS > 0 AND NEW.{twin}::text IS DISTINCT FROM OLD.{twin}::text THEN NEW.{real} := NEW.{twin}; END IF;
               NEW.{twin} := NEW.{real};
               RETURN NEW;
             EXCEPTION WHEN undefined_column THEN RETURN NEW;
             END"
        );
        self.switch.push(self.creating_function(&table, "", &body));
        self.switch.extend(self.creating_trigger(&table, '!', "INSERT OR UPDATE", "'first'"));
        if let Some(object) = before.catalog.get(&key) {
            let mut others = object.privileges.0.clone();
            others.rename_column(old, None);
            self.switch.extend(object.regrant(&others).grants);
        }
        self.kept.push((table.clone(), old.clone()));
        self.kept_trigger = Some(table.clone());
        self.notes.push(format!("until cleanup, {twin} is a copy of {real} that can be read and written, but has no index, key or default of its own"));
        self.summary = format!("rename {table}.{twin} to {real}, and keep both names working");
        let fault = format!("{copy}::text IS DISTINCT FROM {twin}::text");
        let (typed, value, source) = (column.typed(), twin.to_string(), Some(old.clone()));
        self.shadows.push(Shadow {
            table,
            name: working.clone(),
            typed,
            value,
            source,
            fault,
            proof: None,
            only_if_null: false,
        });
        Ok(())
    }
}
