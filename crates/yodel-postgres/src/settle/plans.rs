//! Whether the server plans two queries alike.

use yodel_core::{Result, Verdict};

use crate::model::code::{Code, walk};
use crate::server::{Failure, Session, SqlState};
use crate::sql::{Lexer, qualified};

const PAIRS_PER_MESSAGE: usize = 200;

/// A migration's own settings, and none that would let a plan leave out a condition.
const SETTINGS: &str = "SET LOCAL search_path = public; SET LOCAL TimeZone TO DEFAULT; \
    SET LOCAL row_security = off; SET LOCAL constraint_exclusion = off; \
    SET LOCAL enable_partition_pruning = off; SET LOCAL enable_indexscan = off; \
    SET LOCAL enable_bitmapscan = off; SET LOCAL max_parallel_workers_per_gather = 0";

/// One text names something that the server lacks, so it is not what the server holds.
const UNDEFINED: [SqlState; 4] = [
    SqlState::UNDEFINED_COLUMN,
    SqlState::UNDEFINED_FUNCTION,
    SqlState::UNDEFINED_OBJECT,
    SqlState::UNDEFINED_TABLE,
];

/// Two queries, as written and with their tables stood in for.
pub struct Queries {
    written: [String; 2],
    stubbed: [String; 2],
}

impl Queries {
    pub fn new(written: [String; 2]) -> Self {
        Self { stubbed: written.each_ref().map(|query| stubbed(query)), written }
    }
}

/// Puts an empty set of a table's row type in the place of each table. That needs no `SELECT`,
/// and keeps row security, partitions and statistics out of the plan.
fn stubbed(query: &str) -> String {
    let code = Code::query(query);
    let mut local = Vec::new();
    walk(code.tree(), &mut |tag, node| local.extend(node.as_str().filter(|_| tag == "ctename")));
    let mut edits = Vec::new();
    walk(code.tree(), &mut |tag, node| {
        let (Some(name), "RangeVar") = (node["relname"].as_str(), tag) else { return };
        let start = node["location"].as_u64().unwrap_or_default() as usize;
        let (schema, tokens) = match node["schemaname"].as_str() {
            Some(schema) => (schema, 3),
            None if local.contains(&name) => return,
            None if name.starts_with("pg_") => ("pg_catalog", 1),
            None => ("public", 1),
        };
        let Some(last) = Lexer::from(query, start).nth(tokens - 1) else { return };
        let alias = if node.get("alias").is_some() { "" } else { last.text };
        let stub = format!("pg_catalog.unnest(NULL::{}[]) {alias}", qualified(schema, name));
        edits.push((start..last.end(), stub));
    });
    code.edited(edits).text().to_owned()
}

pub fn compare(session: &mut Session, all: &[&Queries]) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    let mut waiting: Vec<_> = all.chunks(PAIRS_PER_MESSAGE).rev().collect();
    while let Some(batch) = waiting.pop() {
        match (explain(session, batch.iter().map(|queries| &queries.stubbed))?, batch) {
            (Ok(plans), _) => verdicts.extend(plans.chunks(2).map(verdict)),
            (Err(_), [only]) => verdicts.push(on_real_tables(session, only)?),
            // One error fails the whole message.
            (Err(_), _) => {
                let (first, second) = batch.split_at(batch.len() / 2);
                waiting.extend([second, first]);
            }
        }
    }
    Ok(verdicts)
}

/// A stand-in has no system columns, and no primary key for `GROUP BY` to lean on.
fn on_real_tables(session: &mut Session, queries: &Queries) -> Result<Verdict> {
    let is_emptied = |plan: &String| plan.contains(r#""One-Time Filter": "false""#);
    Ok(match explain(session, [&queries.written].into_iter())? {
        Ok(plans) if plans.iter().all(is_emptied) => {
            Verdict::Unknown("the server plans no scan for either".to_owned())
        }
        Ok(plans) => verdict(&plans),
        Err(failure) if UNDEFINED.iter().any(|code| failure.is(code)) => Verdict::Different,
        Err(failure) => Verdict::Unknown(failure.message),
    })
}

/// The outer error is a lost connection.
fn explain<'a>(
    session: &mut Session,
    pairs: impl Iterator<Item = &'a [String; 2]>,
) -> Result<Result<Vec<String>, Failure>> {
    let explained = |query| format!(";\nEXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) {query}\n");
    let statements: String = pairs.flatten().map(explained).collect();
    match session.read(&format!("{SETTINGS}{statements}")) {
        Err(failure) if failure.code.is_none() => Err(failure.into()),
        answer => Ok(answer
            .map(|results| results.iter().flatten().map(|plan| anonymous(plan.text(0))).collect())),
    }
}

fn verdict(plans: &[String]) -> Verdict {
    match plans {
        [expected, live] if expected == live => Verdict::Same,
        _ => Verdict::Different,
    }
}

/// A plan with a number for each alias, since the server invents aliases when it prints a view.
fn anonymous(plan: &str) -> String {
    fn alias_in(line: &str) -> Option<&str> {
        line.trim().strip_prefix("\"Alias\": \"")?.trim_end_matches(',').strip_suffix('"')
    }
    let aliases: Vec<_> = plan.lines().filter_map(alias_in).collect();
    let is_kept = |line: &&str| alias_in(line).is_none() && !line.contains("\"Query Identifier\":");
    let mut text = String::new();
    for line in plan.lines().filter(is_kept) {
        // Every other piece between apostrophes is a constant.
        for (index, piece) in line.split_inclusive('\'').enumerate() {
            for word in piece.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
                let qualifier = word.strip_suffix('.').filter(|_| index % 2 == 0);
                match aliases.iter().position(|alias| Some(*alias) == qualifier) {
                    Some(number) => text += &format!("#{number}."),
                    None => text += word,
                }
            }
        }
    }
    text
}
