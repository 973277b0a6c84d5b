//! Rebuilds under writers and kills: every acknowledged row is there once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use yodel_testkit::Project;
use yodel_testkit::clickhouse::{Database, Passage, Request, Server, Tap};

use crate::YODEL;
use crate::runs::*;

/// A table `t` whose key changes, and what is around it.
#[derive(Clone, Copy)]
pub struct Layout {
    pub engine: &'static str,
    pub settings: &'static str,
    pub around: &'static str,
    /// The table that the application writes to.
    pub entry: &'static str,
}

pub const PLAIN: Layout = Layout { engine: "MergeTree", settings: "", around: "", entry: "t" };
const FED: Layout = Layout {
    around: "CREATE TABLE head AS t ENGINE = MergeTree ORDER BY id;
        CREATE MATERIALIZED VIEW feeds TO t AS SELECT id, k, at, n FROM head;",
    entry: "head",
    ..PLAIN
};
pub const CHAINED: Layout = Layout {
    around: "CREATE TABLE head AS t ENGINE = MergeTree ORDER BY id; CREATE TABLE sink AS head;
        CREATE MATERIALIZED VIEW feeds TO t AS SELECT id, k, at, n FROM head;
        CREATE MATERIALIZED VIEW follows TO sink AS SELECT id, k, at, n FROM t;",
    ..FED
};
/// It cannot be given block numbers, as on newer servers no table can.
const UNNUMBERED: Layout = Layout { settings: "SETTINGS enable_block_offset_column = 1", ..PLAIN };
pub const SUMMING: Layout = Layout { engine: "SummingMergeTree(n)", ..PLAIN };
const AGGREGATING: Layout = Layout { engine: "AggregatingMergeTree", ..PLAIN };
pub const REPLACING: Layout = Layout { engine: "ReplacingMergeTree", ..PLAIN };

impl Layout {
    pub fn schema(&self, key: &str) -> String {
        format!(
            "CREATE TABLE t (id UInt64, k UInt8, at Date, n SimpleAggregateFunction(sum, UInt64)) \
             ENGINE = {} PARTITION BY toYear(at) ORDER BY {key} {};\n{}",
            self.engine, self.settings, self.around
        )
    }
}

thread_local! {
    /// An engine for each test, as a swap waits for every insert on its server.
    static SERVER: Server = Server::start(YODEL, "", None);
}

pub struct Scene {
    pub database: Database,
    pub tap: Tap,
    pub project: Project,
    /// The migration that rebuilds `t`.
    pub id: String,
    layout: Layout,
    /// How many writes were acknowledged.
    written: AtomicU64,
}

const OLD_ROWS: u64 = 3000;
/// Where the engine merges rows, the writes go round this many keys.
const KEYS: u64 = 7;

impl Scene {
    pub fn new(layout: Layout) -> Self {
        let database = SERVER.with(Server::database);
        let tap = Tap::on(&database);
        let project = database.project_at(tap.url(), "");
        project.migrate_to("first", &layout.schema("(id, k, at)"));
        project.run(&APPLY).exits(0);
        database.execute(&format!(
            "INSERT INTO {} SELECT 1000000 + number, number % 5, toDate('2020-01-01') + number % 900, 1 FROM numbers({OLD_ROWS})",
            layout.entry
        ));
        let id = project.migrate_to("key", &layout.schema("(k, id, at)"));
        Self { database, tap, project, id, layout, written: AtomicU64::new(0) }
    }

    /// The next write. Its date is long past.
    fn insert(&self) -> String {
        let number = self.written.load(Ordering::SeqCst);
        let (id, n) = match self.layout.engine {
            "MergeTree" => (number, 1),
            "ReplacingMergeTree" => (number % KEYS, number),
            _ => (number % KEYS, 1),
        };
        format!(
            "INSERT INTO {} VALUES ({id}, 0, '{}-06-01', {n})",
            self.layout.entry,
            2019 + id % 2
        )
    }

    /// Runs `work` while the application writes, and retries what a swap refuses.
    /// Returns the longest that one write took.
    fn under_writes(&self, work: impl FnOnce()) -> Duration {
        let (is_over, longest) = (AtomicBool::new(false), Mutex::new(Duration::ZERO));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::SeqCst) {
                    let started = Instant::now();
                    while let Err(error) = self.database.try_rows(&self.insert()) {
                        assert!(
                            error.contains("fence_retry_shortly") || error.contains("UUID"),
                            "{error}"
                        );
                        thread::sleep(Duration::from_millis(10));
                    }
                    self.written.fetch_add(1, Ordering::SeqCst);
                    let mut longest = longest.lock().unwrap();
                    *longest = started.elapsed().max(*longest);
                    thread::sleep(Duration::from_millis(15));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_over.store(true, Ordering::SeqCst);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
        longest.into_inner().unwrap()
    }

    pub fn sorting_key(&self) -> String {
        self.database.value("SELECT sorting_key FROM system.tables WHERE database = currentDatabase() AND name = 't'")
    }

    #[track_caller]
    pub fn has_every_row_once(&self) {
        let (database, written) = (&self.database, self.written.load(Ordering::SeqCst));
        assert_eq!(self.sorting_key(), "k, id, at");
        let all = OLD_ROWS + written;
        match self.layout.engine {
            "MergeTree" => {
                let tables = ["t", "head", "sink"]
                    .into_iter()
                    .filter(|name| *name == "t" || self.layout.around.contains(name));
                for table in tables {
                    assert_eq!(
                        database.value(&format!("SELECT count(), uniqExact(id) FROM {table}")),
                        format!("{all}|{all}"),
                        "{table}"
                    );
                }
            }
            "ReplacingMergeTree" => {
                let newest: Vec<_> =
                    (written.saturating_sub(KEYS)..written).map(|n| n.to_string()).collect();
                assert_eq!(
                    database.rows("SELECT n FROM t FINAL WHERE id < 1000000 ORDER BY n"),
                    newest
                );
                assert_eq!(
                    database.value("SELECT count() FROM t WHERE id >= 1000000"),
                    OLD_ROWS.to_string()
                );
            }
            _ => assert_eq!(database.value("SELECT sum(n) FROM t"), all.to_string()),
        }
        self.project.run(&["drift", "dev"]).exits(0);
        let definitions = database.rows("SELECT create_table_query FROM system.tables WHERE database = currentDatabase() AND name IN ('t', 'head')");
        assert!(
            definitions.iter().all(|sql| !sql.contains("__yodel_") && !sql.contains("max_bytes")),
            "{definitions:?}"
        );
    }

    /// Kills an apply just before the `nth` request that `counts`. False if there is none.
    pub fn kill_before(&self, nth: usize, counts: fn(&Request) -> bool) -> bool {
        let mut seen = 0;
        self.tap.decide(move |request| {
            seen += usize::from(counts(request));
            if seen > nth && counts(request) { Passage::Held } else { Passage::Through }
        });
        let was_killed = self.tap.kill_when_held(self.project.start(&APPLY));
        free_the_lock(&self.database);
        was_killed
    }
}

fn is_a_write_of_the_step(request: &Request) -> bool {
    !request.sql.starts_with("SELECT")
        && (request.is_step()
            || request.sql.contains(".receipts FORMAT")
            || request.sql.contains("DROP CONSTRAINT"))
}

/// A new scene for each point, so that every point of an undisturbed run is tried.
fn survives_a_kill_before_every(stride: usize, layout: Layout) {
    let mut kills = 0;
    for nth in (0..).step_by(stride) {
        let (scene, mut was_killed) = (Scene::new(layout), false);
        scene.under_writes(|| {
            was_killed = scene.kill_before(nth, is_a_write_of_the_step);
            resume(&scene.database, &scene.project).exits(0);
        });
        scene.has_every_row_once();
        if !was_killed {
            break;
        }
        kills += 1;
    }
    assert!(kills * stride >= 18, "only {kills} kills");
}

#[test]
fn a_plain_table_survives_a_kill_before_every_write() {
    survives_a_kill_before_every(1, PLAIN);
}

#[test]
fn a_table_between_views_survives_a_kill_before_every_write() {
    survives_a_kill_before_every(1, CHAINED);
}

#[test]
fn tables_that_are_held_or_fed_survive_kills() {
    for layout in [SUMMING, AGGREGATING, REPLACING, FED, UNNUMBERED] {
        survives_a_kill_before_every(5, layout);
    }
}

#[test]
fn kills_at_random_times_lose_and_double_nothing() {
    let mut random = fastrand::Rng::with_seed(7);
    for layout in [PLAIN, CHAINED, SUMMING, REPLACING] {
        let scene = Scene::new(layout);
        scene.under_writes(|| {
            for _ in 0..6 {
                let run = scene.project.start(&APPLY);
                thread::sleep(Duration::from_millis(random.u64(200..900)));
                run.kill();
                free_the_lock(&scene.database);
            }
            resume(&scene.database, &scene.project).exits(0);
        });
        scene.has_every_row_once();
    }
}

#[test]
fn a_fence_is_lifted_long_before_it_would_end_by_itself() {
    for layout in [CHAINED, REPLACING] {
        let scene = Scene::new(layout);
        scene.project.run(&["plan", "dev"]).says("refused for a moment");
        let longest = scene.under_writes(|| drop(scene.project.run(&APPLY).exits(0)));
        scene.has_every_row_once();
        println!("{}: the longest write took {longest:?}", layout.engine);
        assert!(longest < Duration::from_secs(5), "{longest:?}");
    }
}

#[test]
fn an_insert_that_spans_the_swap_arrives_once() {
    for layout in [PLAIN, FED, CHAINED] {
        let scene = Scene::new(layout);
        let slow = format!(
            "INSERT INTO {} SELECT number + sleepEachRow(0.25), 0, '2019-01-01', 1 FROM numbers(20) \
             SETTINGS max_block_size = 1, min_insert_block_size_rows = 1",
            layout.entry
        );
        thread::scope(|scope| {
            scope.spawn(|| scene.database.execute(&slow));
            scene.database.wait_for("SELECT count() > 0 FROM t WHERE id < 20");
            scene.project.run(&APPLY).exits(0);
        });
        scene.written.store(20, Ordering::SeqCst);
        scene.has_every_row_once();
    }
}

#[test]
fn a_fence_ends_by_itself_when_yodel_dies() {
    let scene = Scene::new(CHAINED);
    assert!(scene.kill_before(0, |request| request.sql.starts_with("EXCHANGE")));
    assert!(scene.database.try_rows(&scene.insert()).unwrap_err().contains("fence_retry_shortly"));
    scene.project.run(&["drift", "dev"]).exits(0);
    scene.under_writes(|| thread::sleep(Duration::from_millis(100)));
    assert!(scene.written.load(Ordering::SeqCst) > 0);
    resume(&scene.database, &scene.project).exits(0);
    scene.has_every_row_once();
}
