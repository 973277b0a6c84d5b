//! Tables of any engine, and tables over a table function.

use super::{Origin, Reading, below};
use crate::model::column::Column;
use crate::model::part::CONSTRAINT;
use crate::model::{Clause, Model, Object};
use crate::sql::{Cursor, Parsed, Type, tokenize, with_column_renamed};

pub fn read(table: &mut Object, body: &mut Cursor, reading: &Reading) -> Parsed<Option<Origin>> {
    table.read_elements(body, reading)?;
    let mut origin = None;
    while !body.is_empty() {
        match body.eat_any(&["AS", "CLONE AS", "EMPTY AS"]) {
            Some(words) if body.at_any(&["SELECT", "WITH", "FROM", "("]) => {
                super::view::read_query(table, body)?;
                let text = table.clauses.remove(Clause::Query).unwrap_or_default();
                origin = Some(Origin::Query { text, with_rows: words == "AS" });
            }
            Some(_) if body.rest.get(1).is_some_and(|token| token.is("(")) => {
                let call = body.take(1).text() + &body.take_item().text();
                table.clauses.set(Clause::TableFunction, call);
            }
            Some(words) => {
                origin = Some(Origin::Table { name: body.name()?, with_rows: words == "CLONE AS" });
            }
            None if table.read_storage_clause(body)? => {}
            None => table.read_unknown(body)?,
        }
    }
    let has_source = [Clause::Engine, Clause::TableFunction].iter().any(|c| table.clauses.has(*c));
    if table.columns.is_empty() && origin.is_none() && !has_source {
        return Err(body.expected("a list of columns"));
    }
    Ok(origin)
}

pub fn body(table: &Object) -> String {
    let ending = table.clauses.written(&[Clause::TableFunction, Clause::Comment]);
    table.elements_sql() + &below(table.storage_sql().into_iter().chain(ending))
}

/// Adds the setting without which the server would not make such a table again.
pub fn allow_its_types(table: &mut Object) {
    fn is_suspicious(of: &Type) -> bool {
        let inner = of.without(&["LowCardinality", "Nullable"]);
        of.name == "LowCardinality" && !matches!(&*inner.name, "String" | "FixedString" | "UUID")
            || of.members().any(|(_, member)| is_suspicious(member))
    }
    let candidates = table
        .columns
        .iter()
        .filter(|c| c.get(Clause::Type).is_some_and(|of| of.contains("LowCardinality")));
    if candidates.filter_map(Column::data_type).any(|of| is_suspicious(&of)) {
        table.settings.insert("allow_suspicious_low_cardinality_types".to_owned(), "1".to_owned());
    }
}

/// Takes from `other` what the server does for `CREATE TABLE … AS other`.
pub fn copy_from(table: &mut Object, other: &Object) {
    let has_storage = !table.storage_sql().is_empty();
    let mut inherited = vec![Clause::Engine, Clause::Comment];
    if !has_storage {
        inherited.extend([Clause::Ttl, Clause::TableFunction]);
        table.settings.clone_from(&other.settings);
    }
    let engine = if table.clauses.has(Clause::Engine) { table.engine() } else { other.engine() };
    if engine.is_merge_tree() || !has_storage {
        inherited.extend(Clause::KEYS);
    }
    for (clause, value) in other.clauses.iter().filter(|(clause, _)| inherited.contains(clause)) {
        if !table.clauses.has(clause) {
            table.clauses.set(clause, value);
        }
    }
    if table.columns.is_empty() {
        (table.columns, table.parts) = (other.columns.clone(), other.parts.clone());
    }
    if !engine.is_merge_tree() {
        table.parts.retain(|part| part.kind == CONSTRAINT);
        table.columns.iter_mut().for_each(|column| drop(column.clauses.remove(Clause::Ttl)));
    }
}

/// The columns of a query that only picks some from one table. yodel infers no other type.
pub fn columns_of_query(query: &str, model: &Model) -> Option<Vec<Column>> {
    let tokens = tokenize(query);
    let mut cursor = Cursor::new(query, &tokens);
    cursor.expect("SELECT").ok()?;
    let outputs = cursor.take_expression(&["FROM"]).list();
    cursor.expect("FROM").ok()?;
    let source = model.relation(&model.resolve(cursor.name().ok()?))?;
    if cursor.holds("JOIN") || cursor.at(",") || source.columns.is_empty() {
        return None;
    }
    let mut picked = Vec::new();
    for mut output in outputs {
        match output.eat("*") {
            true => picked.extend(
                source
                    .columns
                    .iter()
                    .filter(|c| matches!(c.default_kind(), None | Some("DEFAULT"))),
            ),
            false => picked.push(source.column(&output.path().ok()?)?),
        }
        output.expect_end().ok()?;
    }
    let bare = |column: &Column| {
        let mut bare = Column { name: column.name.clone(), ..Column::default() };
        bare.clauses.set(Clause::Type, column.get(Clause::Type)?);
        Some(bare)
    };
    picked.into_iter().map(bare).collect()
}

impl Object {
    /// Renames a column, and every mention of it in the table.
    pub fn rename_column(&mut self, old: &str, new: &str) {
        let renamed = |text: &str| with_column_renamed(text, old, new);
        // The first word is a keyword, or an engine's name.
        let after_first = |text: &str| match text.find([' ', '(']) {
            Some(at) => text[..at].to_owned() + &renamed(&text[at..]),
            None => text.to_owned(),
        };
        for column in &mut self.columns {
            if column.name == old {
                column.previously.push(std::mem::replace(&mut column.name, new.to_owned()));
            }
            column.clauses.edit(&[Clause::Default], after_first);
            column.clauses.edit(&[Clause::Ttl], renamed);
        }
        for part in &mut self.parts {
            let tokens = tokenize(&part.body);
            let end = Cursor::new(&part.body, &tokens).take_expression(&["TYPE"]).range().end;
            let end = if part.index().is_some() { end } else { part.body.len() };
            part.body = renamed(&part.body[..end]) + &part.body[end..];
        }
        self.clauses.edit(&[&Clause::KEYS[..], &[Clause::Ttl]].concat(), renamed);
        if self.engine().is_merge_tree() {
            self.clauses.edit(&[Clause::Engine], after_first);
        }
    }
}
