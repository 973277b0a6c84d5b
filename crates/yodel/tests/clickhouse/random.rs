//! Seeded walks through random schemas, by the oracle.

use fastrand::Rng;
use yodel_testkit::clickhouse::oracle::{Oracle, check_all};

use crate::YODEL;

/// Every value that the test inserts fits each of them.
const TYPES: [&str; 6] = ["Int8", "INT", "UInt64", "Int16", "Float64", "Decimal(9, 2)"];
const DEFAULTS: [&str; 5] = ["", "", "DEFAULT 3", "DEFAULT id % 5", "MATERIALIZED 4"];
const EXTRAS: [&str; 5] =
    ["", "", "COMMENT 'it''s'", "CODEC(ZSTD)", "COMMENT 'x' CODEC(Delta, LZ4)"];
const KEYS: [&str; 5] = ["id", "id", "id", "(at, id)", "id PARTITION BY id % 2"];
const ENDINGS: [&str; 5] = [
    "",
    "TTL at + INTERVAL 1 YEAR",
    "TTL at + INTERVAL 400 DAY SETTINGS ttl_only_drop_parts = 1",
    "SETTINGS min_bytes_for_wide_part = 0",
    "COMMENT 'a table'",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// A table with the views on it. Each version draws all of it anew.
fn family(random: &mut Rng, table: &str) -> String {
    let mut names: Vec<_> =
        ["a", "b", "c", "`d d`"].into_iter().filter(|_| random.u8(..4) > 0).collect();
    random.shuffle(&mut names);
    let mut items = vec!["id UInt64".to_owned(), "at DateTime DEFAULT now()".to_owned()];
    for name in &names {
        let [of, default, extra] = [&TYPES[..], &DEFAULTS, &EXTRAS].map(|list| pick(random, list));
        items.insert(random.usize(..=items.len()), format!("{name} {of} {default} {extra}"));
    }
    let some = names.first().copied().unwrap_or("id");
    let parts = [
        format!("INDEX i {some} TYPE minmax GRANULARITY {}", random.u8(1..3)),
        format!("PROJECTION p (SELECT id, {some} ORDER BY id)"),
        format!("CONSTRAINT c CHECK ifNull({some}, 0) < 100"),
    ];
    items.extend(parts.into_iter().filter(|_| random.bool()));
    let (key, ending) = (pick(random, &KEYS), pick(random, &ENDINGS));
    let mut sql = format!("CREATE TABLE {table} ({}) ORDER BY {key} {ending};\n", items.join(", "));
    if random.bool() {
        let outputs = pick(random, &["*", "id", some]);
        sql += &format!("CREATE VIEW {table}_view AS SELECT {outputs} FROM {table};\n");
        sql += &format!("CREATE VIEW {table}_outer AS SELECT * FROM {table}_view;\n");
    }
    if random.u8(..3) > 0 {
        sql += &format!(
            "CREATE TABLE {table}_sink (key UInt64, {some} Nullable(Float64)) ORDER BY key;\n\
             CREATE MATERIALIZED VIEW {table}_feed TO {table}_sink AS SELECT id AS key, {some} FROM {table};\n"
        );
    }
    sql
}

#[test]
fn any_schema_migrates_to_any_other() {
    let count = std::env::var("YODEL_TEST_SEEDS").map_or(6, |count| count.parse().unwrap());
    let seeds: Vec<_> = (0..count).map(|seed| (format!("seed {seed};"), seed)).collect();
    check_all(&seeds, |seed| {
        let (mut random, oracle) = (Rng::with_seed(*seed), Oracle::new(YODEL, ""));
        for version in 0..5 {
            let tables: Vec<_> = ["t", "u"].into_iter().filter(|_| random.u8(..5) > 0).collect();
            let schema: String = tables.iter().map(|table| family(&mut random, table)).collect();
            oracle
                .migrate_to(&schema)
                .map_err(|cause| format!("version {version}: {cause}\n{schema}"))?;
            for table in tables {
                let columns = oracle.database.value(&format!(
                    "SELECT arrayStringConcat(groupArray(concat('`', name, '`')), ', ') FROM system.columns \
                     WHERE database = currentDatabase() AND table = '{table}' AND default_kind = ''"
                ));
                let values = vec!["number"; columns.split(", ").count()].join(", ");
                oracle.database.execute(&format!(
                    "INSERT INTO {table} ({columns}) SELECT {values} FROM numbers(3)"
                ));
            }
        }
        Ok(())
    });
}
