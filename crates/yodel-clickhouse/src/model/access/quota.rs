//! A quota's intervals. `ALTER QUOTA` changes those that it names, and leaves the others.

use std::collections::BTreeMap;

use crate::sql::{Cursor, Span, tokenize};

/// By length in seconds: the interval as it was written, and its limits.
fn intervals(text: &str) -> BTreeMap<u64, (String, String)> {
    let tokens = tokenize(text);
    let (mut cursor, mut found) = (Cursor::new(text, &tokens), BTreeMap::new());
    while cursor.eat("FOR") {
        let mut item = cursor.take_until(|ahead| ahead.at_any(&[", FOR", "FOR"]));
        cursor.eat(",");
        let words =
            item.rest.iter().take_while(|word| word.is_any(&["RANDOMIZED", "INTERVAL"])).count();
        let interval = item.take(words + 2);
        let span = interval
            .rest
            .get(words..)
            .and_then(|rest| Span::of(rest.first()?.text, rest.get(1)?.text));
        let seconds = span.map_or(0.0, |span| span.months * 2_629_746.0 + span.seconds);
        found.insert(seconds as u64, (interval.text(), item.text()));
    }
    found
}

fn joined(intervals: impl Iterator<Item = (String, String)>) -> String {
    intervals
        .map(|(interval, limits)| format!("FOR {interval} {limits}"))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The intervals after a statement that gives some.
pub fn after(old: &str, given: &str) -> String {
    let mut all = intervals(old);
    all.extend(intervals(given));
    joined(all.into_values().filter(|(_, limits)| !limits.eq_ignore_ascii_case("NO LIMITS")))
}

/// What a statement must give to turn `old` into `new`.
pub fn between(old: &str, new: &str) -> String {
    let mut all = intervals(old);
    all.values_mut().for_each(|(_, limits)| "NO LIMITS".clone_into(limits));
    all.extend(intervals(new));
    joined(all.into_values())
}
