//! An application that never stops writing, and the record of what it was told had committed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use yodel_testkit::postgres::Database;
use yodel_testkit::{Project, Run};

/// `YODEL_TEST_ROWS=1000000` is the size that the docs report.
pub fn row_count() -> i64 {
    std::env::var("YODEL_TEST_ROWS").map_or(60_000, |rows| rows.parse().unwrap())
}

/// The rows that the writer changed, by id. `None` for one that it deleted.
pub struct Written {
    totals: BTreeMap<i64, Option<i64>>,
    pub longest_wait: Duration,
}

/// Inserts, updates and deletes in `orders (id, total)` for as long as `work` runs. No write may fail.
pub fn while_writing(database: &Database, work: impl FnOnce()) -> Written {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut session, mut random) = (database.session(), fastrand::Rng::with_seed(7));
            let mut written = Written { totals: BTreeMap::new(), longest_wait: Duration::ZERO };
            while !is_over.load(Ordering::Relaxed) {
                let (id, total) = (random.i64(100..=row_count()), random.i64(1..1000));
                let sql = match random.u8(..4) {
                    0 => format!("DELETE FROM orders WHERE id = {id} RETURNING id, NULL"),
                    1 => format!(
                        "UPDATE orders SET total = {total} WHERE id = {id} RETURNING id, total"
                    ),
                    _ => format!("INSERT INTO orders (total) VALUES ({total}) RETURNING id, total"),
                };
                let started = Instant::now();
                let rows = session
                    .query(&sql)
                    .unwrap_or_else(|failure| panic!("{sql}: {}", failure.message));
                written.longest_wait = written.longest_wait.max(started.elapsed());
                written
                    .totals
                    .extend(rows.iter().map(|row| (row.number(0).unwrap(), row.number(1))));
                std::thread::sleep(Duration::from_millis(2));
            }
            written
        });
        let stop = Stop(&is_over);
        work();
        drop(stop);
        writer.join().unwrap()
    })
}

impl Written {
    /// Every other row started with a total of 1.
    pub fn assert_kept(&self, database: &Database, total: &str) {
        assert!(self.totals.len() > 20, "the writer hardly ran");
        let mut expected: BTreeMap<_, _> = (1..=row_count()).map(|id| (id, Some(1))).collect();
        expected.extend(self.totals.clone());
        let expected: Vec<_> = expected
            .into_iter()
            .filter_map(|(id, total)| Some(format!("{id}|{}", total?)))
            .collect();
        assert!(
            database.rows(&format!("SELECT id, {total}::bigint FROM orders ORDER BY 1"))
                == expected,
            "a write was lost"
        );
    }
}

/// Applies under `kill -9`: once as soon as each phase has a receipt, then at random, then to the end.
pub fn apply_with_kills(project: &Project, database: &Database, phases: &[&str]) -> Run {
    let start = || project.start(&["apply", "dev", "--lock-wait"]);
    for phase in phases {
        let mut run = start();
        let has_begun =
            format!("SELECT count(*) > 0 FROM yodeler.receipts WHERE name LIKE '{phase}/%'");
        yodel_testkit::wait_until(phase, || database.value(&has_begun) == "t" || run.has_ended());
        if !run.has_ended() {
            run.kill();
        }
        let mut run = start();
        std::thread::sleep(Duration::from_millis(fastrand::u64(50..250)));
        if !run.has_ended() {
            run.kill();
        }
    }
    start().finish()
}
