//! Differences in what the catalog's text leaves out, which the server answers directly.

use yodel_core::{Difference, Result, Verdict};

use crate::server::{Session, owner_of};
use crate::sql::{Lexer, quote_literal};

pub fn verdict(
    session: &mut Session,
    difference: &Difference,
    all: &[Difference],
) -> Result<Option<Verdict>> {
    let Difference { object, property: Some(property), expected, found } = difference else {
        return Ok(None);
    };
    let bare_name = || {
        quote_literal(
            &Lexer::new(&object.name).next().and_then(|token| token.name()).unwrap_or_default(),
        )
    };
    let wanted = quote_literal(expected.as_deref().unwrap_or_default());
    let without_maintain = |list: &Option<String>| {
        list.iter()
            .flat_map(|list| list.split(", "))
            .filter(|word| !word.starts_with("MAINTAIN"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let question = match (object.kind.as_str(), property.as_str()) {
        ("extension", "version") => format!(
            "SELECT extversion = {wanted} FROM pg_extension WHERE extname = {}",
            bare_name()
        ),
        ("schema", "owner") => format!(
            "SELECT nspowner = to_regrole({wanted}) FROM pg_namespace WHERE nspname = {}",
            bare_name()
        ),
        ("role", "validUntil") => {
            let time = |clause: &Option<String>| {
                clause.as_deref().unwrap_or_default().trim_start_matches("VALID UNTIL ").to_owned()
            };
            format!("SELECT {}::timestamptz = {}", time(expected), time(found))
        }
        // Older servers have no such privilege, and give a NOT NULL no name.
        ("privileges" | "default privileges", _)
            if session.version() < 170_000
                && without_maintain(expected) == without_maintain(found) =>
        {
            return Ok(Some(Verdict::Same));
        }
        (_, property) if property.ends_with("not null name") && session.version() < 180_000 => {
            return Ok(Some(Verdict::Same));
        }
        ("sequence", "unlogged") if session.version() < 150_000 => return Ok(Some(Verdict::Same)),
        ("text search configuration", _)
            if all.iter().any(|other| {
                other.object == *object && other.property.as_deref() == Some("copy of")
            }) =>
        {
            return Ok(Some(Verdict::Unknown(
                "the server keeps no record of what was copied".to_owned(),
            )));
        }
        ("operator class" | "operator family", _) if expected.is_some() && found.is_some() => {
            return Ok(Some(Verdict::Unknown(
                "the server lists the members in its own way".to_owned(),
            )));
        }
        // An owner has every privilege, granted or not.
        ("privileges", property) => match owner_of(&object.name) {
            Some(owner) if property != "to PUBLIC" => format!(
                "SELECT {owner} = to_regrole({})",
                quote_literal(property.trim_start_matches("to "))
            ),
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    let is_same = session.read(&question)?.into_iter().flatten().any(|row| row.flag(0));
    Ok(Some(if is_same { Verdict::Same } else { Verdict::Different }))
}
