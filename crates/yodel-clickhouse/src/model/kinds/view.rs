//! Plain views, and what materialized views share with them.

use super::{Reading, below};
use crate::model::compare::{Aspect, Change};
use crate::model::{Clause, Object};
use crate::sql::{Cursor, Parsed, TokenKind};

pub fn read(view: &mut Object, body: &mut Cursor, reading: &Reading) -> Parsed<()> {
    while !body.eat("AS") {
        if body.eat("COMMENT") {
            view.clauses.set_comment(&body.string()?);
        } else if !read_shared_clause(view, body, reading)? {
            return Err(body.expected("`AS`"));
        }
    }
    read_query(view, body)
}

/// Reads the columns, the definer or the security. Says whether one came next.
pub fn read_shared_clause(view: &mut Object, body: &mut Cursor, reading: &Reading) -> Parsed<bool> {
    if let Some(list) = { *body }.group() {
        view.is_printed = list.peek().is_some_and(|first| first.text.starts_with('`'));
        view.read_elements(body, &Reading { annotations: None, ..*reading })?;
    } else if body.eat("DEFINER") {
        body.eat("=");
        let start = *body;
        body.identifier_or_string()?;
        if body.eat("@") {
            body.identifier_or_string()?;
        }
        view.clauses
            .set(Clause::Definer, { start }.take(start.rest.len() - body.rest.len()).text());
    } else if body.eat("SQL SECURITY") {
        let security = body.eat_any(&["DEFINER", "INVOKER", "NONE"]);
        let security = security.ok_or_else(|| body.expected("DEFINER, INVOKER or NONE"))?;
        view.clauses.set(Clause::Security, security);
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Reads all that follows `AS`.
pub fn read_query(view: &mut Object, body: &mut Cursor) -> Parsed<()> {
    let has_comment = matches!(body.rest, [.., word, text] if word.is("COMMENT") && text.kind == TokenKind::String);
    let mut query = body.take(body.rest.len() - if has_comment { 2 } else { 0 });
    if body.eat("COMMENT") {
        view.clauses.set_comment(&body.string()?);
    }
    loop {
        let mut ahead = query;
        match ahead.group().filter(|_| ahead.is_empty()) {
            Some(inside) => query = inside,
            None => break,
        }
    }
    if !query.at_any(&["SELECT", "WITH", "FROM", "("]) {
        return Err(query.expected("a query"));
    }
    view.clauses.set(Clause::Query, query.lines());
    Ok(())
}

pub fn body(view: &Object) -> String {
    view.elements_sql() + &ending(view)
}

/// From the definer on. In brackets, a query cannot take `COMMENT` for an alias.
pub fn ending(view: &Object) -> String {
    let security = below(view.clauses.written(&[Clause::Definer, Clause::Security]));
    let query = view.get(Clause::Query).unwrap_or_default();
    match view.get(Clause::Comment) {
        Some(comment) => format!("{security}\nAS ({query})\nCOMMENT {comment}"),
        None => format!("{security}\nAS {query}"),
    }
}

pub fn statements(new: &Object, changes: &[Change]) -> Vec<String> {
    match changes {
        [Change { aspect: Aspect::Clause(Clause::Comment), .. }] => vec![new.modify_comment()],
        _ => vec![new.create_or_replace()],
    }
}
