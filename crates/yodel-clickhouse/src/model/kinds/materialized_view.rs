//! Materialized views: with a `TO` table or one of their own, fed by inserts or refreshed.

use super::{Reading, below, view};
use crate::model::compare::{Aspect, Change};
use crate::model::{Clause, Object};
use crate::sql::{Atom, Cursor, Kind, Meaning, Name, Parsed, Span, literal, references, tokenize};

const AFTER_SCHEDULE: [&str; 10] = [
    "APPEND",
    "TO",
    "(",
    "ENGINE",
    "ORDER BY",
    "EMPTY",
    "DEFINER",
    "SQL SECURITY",
    "COMMENT",
    "AS",
];

pub fn read(view: &mut Object, body: &mut Cursor, reading: &Reading) -> Parsed<()> {
    while !body.eat("AS") {
        if body.at("REFRESH") {
            read_schedule(view, body)?;
        } else if body.eat("TO INNER UUID") {
            body.string()?;
        } else if body.eat("TO") {
            view.clauses.set(Clause::To, body.name()?.to_string());
        } else if let Some(start) = body.eat_any(&["POPULATE", "EMPTY"]) {
            view.clauses.set(Clause::Start, start);
        } else if body.is_empty() {
            return Err(body.expected("`AS`"));
        } else if !view::read_shared_clause(view, body, reading)?
            && !view.read_storage_clause(body)?
        {
            view.read_unknown(body)?;
        }
    }
    view::read_query(view, body)
}

pub fn read_schedule(view: &mut Object, body: &mut Cursor) -> Parsed<()> {
    body.expect("REFRESH")?;
    match body.take_until(|ahead| ahead.at_any(&AFTER_SCHEDULE)) {
        schedule if schedule.is_empty() => return Err(body.expected("a schedule")),
        schedule => view.clauses.set(Clause::Refresh, schedule.text()),
    }
    if body.eat("APPEND") {
        view.clauses.set(Clause::Append, "APPEND");
    }
    Ok(())
}

pub fn body(view: &Object) -> String {
    let start = view.clauses.written(&[Clause::Refresh, Clause::Append, Clause::To]);
    let start: String = start.flat_map(|clause| [" ".to_owned(), clause]).collect();
    let storage =
        below(view.storage_sql().into_iter().chain(view.clauses.written(&[Clause::Start])));
    format!("{start}{}{storage}{}", view.elements_sql(), view::ending(view))
}

pub fn statements(new: &Object, changes: &[Change]) -> Vec<String> {
    let changed = |clause| changes.iter().any(|change| change.aspect == Aspect::Clause(clause));
    let mut statements = Vec::new();
    if changed(Clause::Definer) || changed(Clause::Security) {
        let security = new.effective(Clause::Security).unwrap_or_default();
        let definer = new.clauses.written(&[Clause::Definer]).map(|definer| format!(" {definer}"));
        let definer: String = definer.collect();
        statements.push(new.alter(&format!("MODIFY SQL SECURITY {security}{definer}")));
    }
    if changed(Clause::Query) {
        statements.push(modify_query(new, new.get(Clause::Query).unwrap_or_default()));
    }
    if changed(Clause::Refresh) {
        let schedule: Vec<_> = new.clauses.written(&[Clause::Refresh, Clause::Append]).collect();
        statements.push(new.alter(&format!("MODIFY {}", schedule.join(" "))));
    }
    statements.extend(changed(Clause::Comment).then(|| new.modify_comment()));
    statements
}

pub fn modify_query(view: &Object, query: &str) -> String {
    view.alter(&format!("MODIFY QUERY\n{query}"))
}

/// `60 MINUTES` is `1 HOUR`.
pub fn schedule_meaning(text: &str) -> Meaning {
    let tokens = tokenize(text);
    let (mut rest, mut atoms, mut is_in_names) = (&tokens[..], Vec::new(), false);
    while let Some(first) = rest.first() {
        let (mut total, before) = (Span::default(), rest.len());
        while let [count, unit, after @ ..] = rest
            && let Some(span) = Span::of(&count.value(), unit.text)
        {
            total =
                Span { months: total.months + span.months, seconds: total.seconds + span.seconds };
            rest = after;
        }
        if rest.len() < before {
            atoms.push(Atom::Number(format!("{total:?}")));
            continue;
        }
        let is_keyword = first.is_any(&["DEPENDS", "ON", "SETTINGS"]);
        is_in_names |= is_keyword;
        atoms.push(match is_keyword || !is_in_names {
            true => Atom::Syntax(first.text.to_uppercase()),
            false => literal(first),
        });
        rest = &rest[1..];
    }
    Meaning(atoms)
}

impl Object {
    pub fn target(&self) -> Option<Name> {
        Name::parse(self.get(Clause::To)?).ok()
    }

    /// The table whose inserts a materialized view follows.
    pub fn feeder(&self) -> Option<Name> {
        let is_fed = self.kind == Kind::MaterializedView && !self.clauses.has(Clause::Refresh);
        let query = self.get(Clause::Query).filter(|_| is_fed)?;
        let tokens = tokenize(query);
        let mut cursor = Cursor::new(query, &tokens);
        let outer_from = cursor.take_until(|ahead| ahead.at("FROM")).range().end;
        let read: Vec<_> = references(query).into_iter().filter(|found| found.is_read).collect();
        // If the outer `FROM` names a query of the `WITH` clause, the table is in that.
        let first = read.iter().find(|found| found.range.start >= outer_from).or(read.first());
        first.map(|found| found.name.clone())
    }

    /// The views whose refresh it waits for.
    pub fn awaited(&self) -> Vec<Name> {
        let text = self.get(Clause::Refresh).unwrap_or_default();
        let tokens = tokenize(text);
        let mut cursor = Cursor::new(text, &tokens);
        cursor.take_until(|ahead| ahead.at("DEPENDS ON"));
        cursor.eat("DEPENDS ON");
        let names = cursor.take_until(|ahead| ahead.at("SETTINGS")).list();
        names.into_iter().filter_map(|mut name| name.name().ok()).collect()
    }
}
