//! Topologies, on engines behind a front that fans statements out.

use std::env;

use yodel_clickhouse::sql::{quote_literal, split};
use yodel_clickhouse::topology::Topology;
use yodel_testkit::Project;
use yodel_testkit::clickhouse::{self, CLUSTER, Cluster, Database, fresh_name};

use crate::YODEL;
use crate::runs::*;

const DRIFT: [&str; 2] = ["drift", "dev"];

/// `{db}` stands for the database, and `{cluster}` for the cluster.
const SHOP: &str = "CREATE DATABASE {db};
CREATE TABLE events (id UInt64, n UInt32, at DateTime) ENGINE = ReplacingMergeTree(at) ORDER BY id;
CREATE TABLE all_events AS events ENGINE = Distributed('{cluster}', currentDatabase(), events, id);
CREATE TABLE totals (id UInt64, n UInt64) ENGINE = SummingMergeTree ORDER BY id;
CREATE MATERIALIZED VIEW sums TO totals AS SELECT id, toUInt64(n) AS n FROM events;
CREATE VIEW recent AS SELECT id FROM events WHERE at > now() - INTERVAL 1 DAY;
";

/// Holds on any cluster, so it asks nothing of the fixture.
fn goes_through_a_schemas_life(server_url: &str, cluster: &str, kind: &str) {
    let database = Database::at(YODEL, server_url, &fresh_name());
    let server = Database::at(YODEL, server_url, "default");
    let project = database.project(&format!("topology = \"{kind}:{cluster}\""));
    let schema = SHOP.replace("{db}", database.name()).replace("{cluster}", cluster);
    project.migrate_to("shop", &schema);
    project.run(&APPLY).exits(0);
    project
        .hand_written("fill", "INSERT INTO all_events SELECT number, 1, now() FROM numbers(10);");
    project.hand_written("count-up", COUNT_UP);
    project.migrate_to("widen", &schema.replace("n UInt32", "n UInt64, note String"));
    project.run(&APPLY).exits(0);

    assert_eq!(database.value("SELECT count(), sum(n) FROM all_events"), "10|20");
    let unlike = format!(
        "SELECT uniqExact(create_table_query), count() = (SELECT count() FROM system.clusters \
         WHERE cluster = '{cluster}') FROM clusterAllReplicas('{cluster}', system.tables) \
         WHERE database = '{}' AND name = 'events' AND create_table_query LIKE '%note%'",
        database.name()
    );
    assert_eq!(server.value(&unlike), "1|1");
    project.run(&["status", "dev"]).exits(0).says(&format!("{kind}:{cluster}"));
    project.run(&DRIFT).exits(0);
    for name in [database.name(), &database.history()] {
        server.execute(&format!("DROP DATABASE {name} ON CLUSTER '{cluster}' SYNC"));
    }
}

/// Runs on the cluster that `YODEL_TEST_CLUSTER` names, at `YODEL_TEST_CLUSTER_URL`, if they are set.
#[test]
fn a_schema_lives_on_every_host() {
    let fixture = Cluster::start(YODEL, 2);
    let url = env::var("YODEL_TEST_CLUSTER_URL").unwrap_or_else(|_| fixture.url());
    let cluster = env::var("YODEL_TEST_CLUSTER").unwrap_or_else(|_| CLUSTER.to_owned());
    for kind in ["cluster", "replicated"] {
        goes_through_a_schemas_life(&url, &cluster, kind);
    }
}

#[test]
fn the_engines_parser_accepts_every_rendered_statement() {
    let database = clickhouse::database(YODEL);
    let more = "CREATE TABLE IF NOT EXISTS `a b` UUID '00000000-0000-0000-0000-000000000001' (x Int8) ORDER BY x;
        CREATE TABLE copy AS events; CREATE TABLE filled ORDER BY x AS SELECT 1 AS x;
        CREATE OR REPLACE TABLE t (x Int8) ENGINE = MergeTree() ORDER BY x COMMENT 'ENGINE';
        CREATE MATERIALIZED VIEW own ENGINE = AggregatingMergeTree ORDER BY id POPULATE AS SELECT 1 id;
        CREATE MATERIALIZED VIEW r REFRESH EVERY 1 HOUR TO totals AS SELECT 1;
        CREATE DICTIONARY d (id UInt64) PRIMARY KEY id SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0);
        CREATE FUNCTION f AS x -> x; DROP FUNCTION IF EXISTS f;
        CREATE DATABASE e ENGINE = Atomic COMMENT 'x'; ALTER DATABASE e MODIFY COMMENT 'y';
        RENAME DATABASE e TO f; DROP DATABASE f SYNC;
        ALTER TABLE t ADD COLUMN y Int8, DROP COLUMN x; ALTER TABLE sums MODIFY QUERY SELECT 1;
        RENAME TABLE a TO b, c TO d; EXCHANGE TABLES a AND b; RENAME DICTIONARY d TO e;
        DELETE FROM t WHERE x = 1; UPDATE t SET x = 2 WHERE x = 1; TRUNCATE TABLE IF EXISTS t;
        OPTIMIZE TABLE t FINAL; DETACH TABLE t PERMANENTLY; ATTACH TABLE t; UNDROP TABLE t;
        DROP VIEW recent; DROP DICTIONARY d; DROP TABLE a, b SYNC;";
    let source = SHOP.replace("{db}", "shop") + more;
    for kind in ["cluster:main", "cluster:{cluster}", "replicated", "replicated:main", "cloud"] {
        let topology = Topology::read(Some(&kind.into())).unwrap();
        for range in split(&source) {
            let sql = topology.render(&source[range]).unwrap().sql;
            let parsed =
                database.value(&format!("SELECT formatQuerySingleLine({})", quote_literal(&sql)));
            if kind.starts_with("cluster") {
                assert!(parsed.contains(" ON CLUSTER "), "{parsed}");
            }
            let has_plain_engine = parsed
                .split(' ')
                .any(|word| word.contains("MergeTree") && !word.starts_with("Replicated"));
            assert!(kind == "cloud" || !has_plain_engine, "{parsed}");
        }
    }
}

fn with_events_on(cluster: &Cluster, settings: &str) -> (Database, Project) {
    let database = cluster.database();
    let project = database.project(&format!("topology = \"cluster:{CLUSTER}\"\n{settings}"));
    (database.clone(), with_events(&database, project))
}

#[test]
fn yodels_own_tables_have_one_copy_for_all_shards() {
    let cluster = Cluster::start(YODEL, 2);
    let (database, _) = with_events_on(&cluster, "");
    let (history, received) = (database.history(), cluster.received().join("\n"));
    for expected in [
        format!(
            "ReplicatedMergeTree('/clickhouse/yodeler/{history}/history', '{{shard}}-{{replica}}')"
        ),
        format!("{history}.lock ON CLUSTER {CLUSTER}"),
        format!("SYSTEM SYNC REPLICA {history}.history"),
    ] {
        assert!(received.contains(&expected), "{expected} is not in {received}");
    }
}

#[test]
fn a_host_that_fails_is_named_and_the_step_is_not_recorded_as_done() {
    let cluster = Cluster::start(YODEL, 2);
    let (database, project) = with_events_on(&cluster, "");
    project.hand_written("rename", "ALTER TABLE events RENAME COLUMN s TO text;");
    let second = cluster.shard(1, &database);
    second.execute("ALTER TABLE events ADD COLUMN text Int8");
    let failed = format!("{} failed", cluster.port_of(1));
    project.run(&APPLY).exits(1).says("succeeded on 1 of 2 hosts").says(&failed);
    project.run(&APPLY).exits(4).says(" differ; run it by hand").says(&cluster.port_of(1));

    second.execute("ALTER TABLE events DROP COLUMN text");
    second.execute("ALTER TABLE events RENAME COLUMN s TO text");
    project.run(&APPLY).exits(0);
    project.run(&DRIFT).exits(0);
}

#[test]
fn a_host_that_times_out_is_waited_for_and_nothing_is_sent_twice() {
    let cluster = Cluster::start(YODEL, 2);
    let (database, project) = with_events_on(&cluster, "scan_timeout = \"1s\"");
    cluster.shard(1, &database).execute(TWO_EVENTS);
    project.hand_written("count-up", COUNT_UP);
    cluster.stall(1);
    project.run(&APPLY).exits(1).says(&format!("{} did not finish in time", cluster.port_of(1)));
    project.run(&APPLY).exits(1).says("still in the queue of").says(&cluster.port_of(1));

    cluster.catch_up();
    project.run(&APPLY).exits(0);
    for shard in 0..2 {
        assert_eq!(cluster.shard(shard, &database).rows("SELECT n FROM events"), ["1", "1"]);
    }
}

#[test]
fn a_replica_that_lags_is_named() {
    let cluster = Cluster::start(YODEL, 2);
    let database = cluster.unmade_database();
    let project = database.project("topology = \"replicated:main\"");
    project.hand_written("events", &format!("CREATE DATABASE {};\n{EVENTS};", database.name()));
    project.run(&APPLY).exits(0);
    project.hand_written("add", "ALTER TABLE events ADD COLUMN x Int8;");
    cluster.stall(1);
    project.run(&APPLY).exits(1).says("2:a did not finish in time");
    cluster.catch_up();
    project.run(&APPLY).exits(0);
}

#[test]
fn drift_names_the_host_that_differs() {
    let cluster = Cluster::start(YODEL, 3);
    let (database, mut project) = with_events_on(&cluster, "");
    project.run(&DRIFT).exits(0);
    cluster.shard(0, &database).execute("ALTER TABLE events ADD COLUMN by_hand Int8");
    project.run(&DRIFT).exits(2).says(&format!("{}\n", cluster.port_of(0))).says("by_hand");
    cluster.shard(0, &database).execute("ALTER TABLE events DROP COLUMN by_hand");

    cluster.shard(2, &database).execute("DROP TABLE events");
    project.edit("yodel.toml", &format!("url = {:?}", database.url()), "url_env = \"URL\"");
    project.set_variable("URL", &database.url_as("reader"));
    project.run(&DRIFT).exits(2).says(&format!("{}\n", cluster.port_of(2)));
}

#[test]
fn a_pre_check_counts_the_rows_of_every_shard() {
    let cluster = Cluster::start(YODEL, 2);
    let (database, project) = with_events_on(&cluster, "");
    cluster.shard(1, &database).execute("INSERT INTO events VALUES (3, 256, '')");
    project.migrate_to("narrow", &EVENTS.replace("n UInt64", "n UInt8"));
    project.run(&APPLY).exits(4).says("found 1 ");
}

#[test]
fn cloud_gets_statements_as_they_were_written() {
    let database = clickhouse::database_with_keeper(YODEL);
    let tap = clickhouse::Tap::on(&database);
    let project = database.project_at(tap.url(), "topology = \"cloud\"");
    project.hand_written("events", EVENTS);
    project.run(&APPLY).exits(0);
    assert_eq!(tap.steps(), [EVENTS]);
}
