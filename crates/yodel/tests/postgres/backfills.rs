//! Backfills: each batch takes effect once.

use serde_json::{Value, json};
use yodel_testkit::Project;
use yodel_testkit::postgres::{Database, database};

use crate::YODEL;
use crate::writers::{apply_with_kills, row_count, while_writing};

fn with_backfill(key: &str, rows: &str, form: &Value) -> (Database<'static>, Project) {
    let database = database();
    let project = database.project(YODEL, "");
    project.migrate_to(
        "base",
        &format!(
            "CREATE TABLE orders (id {key} PRIMARY KEY, total int DEFAULT 1, visits int DEFAULT 0);"
        ),
    );
    project.run(&["apply", "dev"]).exits(0);
    database.execute(rows);
    project.write("backfills/visit.json", form.to_string());
    project.run(&["new", "visit", "--backfill"]).exits(0);
    (database, project)
}

fn by_key(batch_size: u64) -> Value {
    json!({"table": "orders", "key": "id", "batchSize": batch_size, "sql": "UPDATE orders SET visits = visits + 1 WHERE id >= {from} AND id < {to}"})
}

#[test]
fn no_batch_runs_twice_under_writes_and_kills() {
    let rows =
        format!("INSERT INTO orders (total) SELECT 1 FROM generate_series(1, {})", row_count());
    let (database, project) = with_backfill("serial", &rows, &by_key(500));
    while_writing(&database, || _ = apply_with_kills(&project, &database, &["%"; 3]).exits(0))
        .assert_kept(&database, "total");
    assert_eq!(
        database.value(&format!(
            "SELECT min(visits), max(visits) FROM orders WHERE id <= {}",
            row_count()
        )),
        "1|1"
    );
}

#[test]
fn sparse_and_negative_keys_skip_their_empty_ranges() {
    let (database, project) = with_backfill(
        "bigint",
        "INSERT INTO orders VALUES (-9000000000000000000), (1), (9223372036854775807)",
        &by_key(10),
    );
    project.run(&["apply", "dev"]).exits(0);
    assert_eq!(database.rows("SELECT visits FROM orders"), ["1"; 3]);
    assert_eq!(database.value("SELECT (note::json ->> 'effects')::int <= 3 FROM yodeler.history WHERE note ~ 'effects'"), "t");
}

#[test]
fn keys_of_other_types_cover_every_row_once() {
    for (key, value) in [
        ("uuid", "gen_random_uuid()"),
        ("text", "'it''s\\ ' || n"),
        ("timestamptz", "now() + n * interval '1 microsecond'"),
    ] {
        let (database, project) = with_backfill(
            key,
            &format!("INSERT INTO orders SELECT {value} FROM generate_series(1, 50) n"),
            &by_key(7),
        );
        project.run(&["apply", "dev"]).exits(0);
        assert_eq!(database.value("SELECT min(visits), max(visits) FROM orders"), "1|1", "{key}");
    }
}

#[test]
fn a_failed_check_stops_it_and_changed_batching_is_then_refused() {
    let mut form = by_key(10);
    form["check"] = json!({"sql": "SELECT FROM orders WHERE visits > 0 AND total < 0"});
    let (database, project) = with_backfill(
        "serial",
        "INSERT INTO orders (total) SELECT 24 - n FROM generate_series(1, 50) n",
        &form,
    );
    project.run(&["apply", "dev"]).exits(1).says("check");
    assert_eq!(database.value("SELECT max(visits) FROM orders WHERE id > 35"), "0");
    let id = project.migrations().pop().unwrap();
    let manifest = format!("migrations/{id}/migration.json");
    project.edit(&manifest, "\"batchSize\": 10", "\"batchSize\": 20");
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    project.run(&["apply", "dev"]).exits(4).says("receipts no longer fit");
    project.edit(&manifest, "\"batchSize\": 20", "\"batchSize\": 10");
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    database.execute("UPDATE orders SET total = 1");
    project.run(&["apply", "dev"]).exits(0);
    assert_eq!(database.value("SELECT min(visits), max(visits) FROM orders"), "1|1");
}

#[test]
fn batches_come_from_a_query_and_wait_while_another_is_too_high() {
    let form = json!({
        "table": "orders",
        "batchesFrom": "SELECT DISTINCT total FROM orders WHERE total > 0 ORDER BY 1",
        "sql": "UPDATE orders SET visits = visits + 1 WHERE total = {batch}",
        "waitWhile": {"sql": "SELECT count(*) FROM orders WHERE total = 0", "above": 0},
    });
    let (database, project) =
        with_backfill("serial", "INSERT INTO orders (total) VALUES (0), (1), (1), (2)", &form);
    let mut run = project.start(&["apply", "dev"]);
    run.wait_until_it_says("waiting");
    assert_eq!(database.value("SELECT max(visits) FROM orders"), "0");
    database.execute("DELETE FROM orders WHERE total = 0");
    run.finish().exits(0);
    assert_eq!(database.rows("SELECT visits FROM orders"), ["1"; 3]);
}
