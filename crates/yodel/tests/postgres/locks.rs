//! What yodel says that a statement locks and rewrites, against what the server does.

use std::collections::{BTreeMap, BTreeSet};

use yodel_core::{Class, Dialect, Effect, Sending, Source};
use yodel_postgres::Postgres;
use yodel_testkit::postgres::{Database, Session, database};

use crate::lock_cases::{CASES, NOT_STATEMENTS, ROWS, SCHEMA};

/// The modes that hold up more than other DDL, from the weakest.
const MODES: [(&str, &str); 5] = [
    ("ShareUpdateExclusiveLock", "SHARE UPDATE EXCLUSIVE"),
    ("ShareLock", "SHARE"),
    ("ShareRowExclusiveLock", "SHARE ROW EXCLUSIVE"),
    ("ExclusiveLock", "EXCLUSIVE"),
    ("AccessExclusiveLock", "ACCESS EXCLUSIVE"),
];

/// The strongest of [`MODES`] on each relation.
type Locks = BTreeMap<String, &'static str>;

fn strongest<'a>(held: impl Iterator<Item = (String, &'a str)>) -> Locks {
    let rank = |mode| MODES.iter().position(|(short, long)| [*short, *long].contains(&mode));
    let mut ranked: Vec<_> = held.filter_map(|(name, mode)| Some((rank(mode)?, name))).collect();
    ranked.sort();
    ranked.into_iter().map(|(rank, name)| (name, MODES[rank].1)).collect()
}

fn rows(session: &mut Session, sql: &str) -> Vec<Vec<String>> {
    let rows = session.query(sql).unwrap();
    rows.iter()
        .map(|row| row.values().map(|cell| cell.unwrap_or_default().to_owned()).collect())
        .collect()
}

struct Relation {
    name: String,
    is_index: bool,
    holds_rows: bool,
    file: String,
    scans: String,
}

fn relations(session: &mut Session) -> BTreeMap<String, Relation> {
    let sql = "SELECT oid, relnamespace::regnamespace || '.' || relname, relkind, \
               pg_relation_filenode(oid), pg_stat_get_xact_numscans(oid) FROM pg_class \
               WHERE relnamespace = 'public'::regnamespace AND relkind <> 'c'";
    let relation = |row: Vec<String>| {
        let [oid, name, kind, file, scans] = row.try_into().unwrap();
        let (is_index, holds_rows) = ("iI".contains(&kind), "rm".contains(&kind));
        (oid, Relation { name, is_index, holds_rows, file, scans })
    };
    rows(session, sql).into_iter().map(relation).collect()
}

#[derive(Debug, Default)]
struct Observed {
    locks: Locks,
    /// A table has a new file.
    rewrites: bool,
    /// A table was read through while a lock on it held up writers.
    scans_under_lock: bool,
}

/// Runs the statements in a transaction that is rolled back.
fn observe(database: &Database, statements: &[String]) -> Observed {
    let mut session = database.session();
    session.execute("BEGIN").unwrap();
    let before = relations(&mut session);
    for statement in statements {
        session.execute(statement).unwrap_or_else(|failure| panic!("{failure} in {statement}"));
    }
    let held =
        rows(&mut session, "SELECT relation, mode FROM pg_locks WHERE pid = pg_backend_pid()");
    let after = relations(&mut session);
    session.execute("ROLLBACK").unwrap();

    let locks = strongest(held.iter().filter_map(|row| {
        before
            .get(&row[0])
            .filter(|found| !found.is_index)
            .map(|found| (found.name.clone(), &*row[1]))
    }));
    let mut observed = Observed::default();
    for (oid, old) in before.iter().filter(|(_, old)| old.holds_rows) {
        let Some(new) = after.get(oid) else { continue };
        let blocks = locks.get(&old.name).is_some_and(|mode| *mode != MODES[0].1);
        observed.rewrites |= new.file != old.file;
        observed.scans_under_lock |= blocks && new.scans != old.scans;
    }
    Observed { locks, ..observed }
}

/// A statement that no transaction can hold is caught while it waits for its lock on `t`.
fn observe_alone(database: &Database, statement: &str) -> Observed {
    let (mut blocker, mut session) = (database.session(), database.session());
    blocker.execute("BEGIN; LOCK t").unwrap();
    let waiting = "SELECT mode FROM pg_locks JOIN pg_database d ON d.oid = database \
                   WHERE NOT granted AND datname = current_database()";
    std::thread::scope(|scope| {
        scope.spawn(|| session.execute(statement).unwrap());
        database.wait_for(waiting);
        let mode = database.value(waiting);
        blocker.execute("ROLLBACK").unwrap();
        Observed {
            locks: strongest([("public.t".to_owned(), &*mode)].into_iter()),
            ..Observed::default()
        }
    })
}

fn disagreements(effect: &Effect, observed: &Observed, indexes: &BTreeSet<String>) -> Vec<String> {
    let said = effect.locks.iter().filter(|lock| !indexes.contains(&lock.relation));
    let said = strongest(said.map(|lock| (lock.relation.clone(), lock.mode)));
    let trips = |rule| effect.hazards.iter().any(|hazard| hazard.rule == rule);
    let (says_rewrite, empties) =
        (effect.classes.contains(&Class::Rewrite), effect.classes.contains(&Class::Data));
    let is_slow = (observed.rewrites || observed.scans_under_lock) && !empties;
    let needs_no_rows = effect.rules.iter().any(|rule| rule.id == "SQLPG203");
    let remakes = effect.rules.iter().any(|rule| rule.id == "SQLPG252");
    [
        (said != observed.locks, format!("says {said:?}, takes {:?}", observed.locks)),
        (
            observed.rewrites && !empties && !says_rewrite,
            "rewrites, but is not of that class".to_owned(),
        ),
        (
            is_slow && !trips("pg-rewrite") && !trips("pg-lock") && !needs_no_rows,
            "blocks while it reads, with no finding".to_owned(),
        ),
        (is_slow && !effect.scans, "reads every row under the short timeout".to_owned()),
        (
            trips("pg-rewrite") && !is_slow && !remakes,
            "trips pg-rewrite, but reads no row".to_owned(),
        ),
    ]
    .into_iter()
    .filter_map(|(disagrees, how)| disagrees.then_some(how))
    .collect()
}

#[test]
fn every_rule_agrees_with_pg_locks_and_the_file_node() {
    let database = database();
    database.execute(SCHEMA);
    database.execute(ROWS);
    let indexes = relations(&mut database.session()).into_values().filter(|found| found.is_index);
    let indexes = indexes.map(|index| index.name).collect();
    let mut schema = Postgres.declare(&[Source::new("schema.sql", SCHEMA)]).unwrap().schema;
    schema.end_migration();

    let (mut wrong, mut seen) = (Vec::new(), BTreeSet::new());
    for (_, sql) in CASES.iter().filter(|(since, _)| *since <= database.server.major()) {
        let statements: Vec<_> = sql.split("; ").map(str::to_owned).collect();
        let effect = match schema.duplicate().run_sql(&statements) {
            Ok(effect) => effect,
            Err(error) => {
                wrong.push(format!("{sql}: {error}"));
                continue;
            }
        };
        let observed = match effect.sending == Sending::Alone && sql.contains("CONCURRENTLY") {
            true => observe_alone(&database, sql),
            false => observe(&database, &statements),
        };
        wrong.extend(
            disagreements(&effect, &observed, &indexes).iter().map(|how| format!("{sql}: {how}")),
        );
        seen.extend(effect.rules.iter().map(|rule| rule.id));
    }
    let ids = Postgres.rulebook().changes.iter().map(|page| page.rule.id);
    let untried = ids.filter(|id| !seen.contains(id) && !NOT_STATEMENTS.contains(id));
    wrong.extend(
        untried.filter(|_| database.server.major() >= 18).map(|id| format!("{id} has no case")),
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
