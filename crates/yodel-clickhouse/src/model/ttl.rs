//! Which rows or values a new TTL removes that the old one kept.

use super::kinds::function::Functions;
use crate::sql::{Atom, Cursor, Meaning, Span, tokenize};

/// One rule of a TTL that deletes rows, or folds them with `GROUP BY`.
struct Expiry {
    time: String,
    condition: Option<String>,
    grouping: String,
}

fn expiries(ttl: &str) -> Vec<Expiry> {
    let tokens = tokenize(ttl);
    let (mut cursor, mut expiries) = (Cursor::new(ttl, &tokens), Vec::new());
    while !cursor.is_empty() {
        let words = [",", "DELETE", "WHERE", "GROUP BY", "TO DISK", "TO VOLUME", "RECOMPRESS"];
        let time = cursor.take_expression(&words).text();
        let keeps_rows = cursor.at_any(&words[4..]);
        cursor.take_until(|ahead| ahead.at_any(&[",", "WHERE", "GROUP BY"]));
        let condition =
            cursor.eat("WHERE").then(|| cursor.take_expression(&[",", "GROUP BY"]).text());
        // Its commas cannot be told from those between rules, so it is compared with all that follows.
        let grouping =
            if cursor.at("GROUP BY") { cursor.take_rest().text() } else { String::new() };
        cursor.eat(",");
        expiries.extend((!keeps_rows).then_some(Expiry { time, condition, grouping }));
    }
    expiries
}

/// `base + INTERVAL n unit` as its base and its span. Any other time is its own base.
fn base_and_span(time: &str) -> (Meaning, Span) {
    let whole = Functions::default().meaning(time);
    if let [base @ .., Atom::Number(count), Atom::Call(interval, 1), Atom::Call(plus, 2)] =
        &whole.0[..]
        && plus == "plus"
        && let Some(span) =
            interval.strip_prefix("tointerval").and_then(|unit| Span::of(count, unit))
    {
        return (Meaning(base.to_vec()), span);
    }
    (whole, Span::default())
}

impl Expiry {
    fn removes_no_more_than(&self, old: &Self) -> bool {
        let same =
            |a: &str, b: &str| Functions::default().meaning(a) == Functions::default().meaning(b);
        let [(base, span), (old_base, old_span)] =
            [self, old].map(|rule| base_and_span(&rule.time));
        let is_narrower = match (&self.condition, &old.condition) {
            (Some(new), Some(old)) => same(new, old),
            (_, old) => old.is_none(),
        };
        base == old_base
            && span.covers(old_span)
            && is_narrower
            && same(&self.grouping, &old.grouping)
    }
}

/// A condition for the rows that expire at once, unless `new` provably removes no more than `old`.
pub fn newly_expired(old: Option<&str>, new: &str) -> Option<String> {
    let old = expiries(old.unwrap_or_default());
    let harsher = expiries(new)
        .into_iter()
        .filter(|rule| !old.iter().any(|old| rule.removes_no_more_than(old)));
    let condition = |rule: Expiry| match rule.condition {
        Some(condition) => format!("({}) <= now() AND ({condition})", rule.time),
        None => format!("({}) <= now()", rule.time),
    };
    harsher.map(condition).reduce(|a, b| format!("{a} OR {b}"))
}

pub fn removes_rows(ttl: &str) -> bool {
    !expiries(ttl).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ttl_that_is_provably_no_shorter_is_harmless() {
        let old = Some("at + INTERVAL 1 MONTH");
        for harmless in [
            "at + toIntervalMonth(2)",
            "at + INTERVAL 31 DAY DELETE WHERE kind = 'x'",
            "at + INTERVAL 1 DAY TO VOLUME 'cold', at + INTERVAL 1 YEAR",
            "at RECOMPRESS CODEC(ZSTD(9))",
        ] {
            assert_eq!(newly_expired(old, harmless), None, "{harmless}");
        }
        for harsher in [
            "at + INTERVAL 30 DAY",
            "seen + INTERVAL 1 YEAR",
            "at + INTERVAL 1 YEAR, at + INTERVAL 1 DAY WHERE kind = 'x'",
            "at + INTERVAL 1 YEAR GROUP BY id SET n = max(n)",
        ] {
            assert!(newly_expired(old, harsher).is_some(), "{harsher}");
        }
    }
}
