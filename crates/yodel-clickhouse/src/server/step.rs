//! One statement of a migration on the server: watching it, and waiting for its mutation.

use std::cell::Cell;
use std::thread::sleep;
use std::time::{Duration, Instant};

use yodel_core::{Class, Effect, Error, Job, Progress, Result, Watch};

use super::link::Link;
use super::marks::Marks;
use super::mutations::{self, Mutation};
use super::trace::Trace;
use crate::sql::{Verb, quote_literal};
use crate::topology::{Reach, Rendered};

/// How often a waiting step looks for an interrupt, and for the loss of the lock.
pub const GLANCE: Duration = Duration::from_millis(100);
pub const REPORT_EVERY: Duration = Duration::from_secs(1);

pub struct Step<'a> {
    pub link: &'a Link,
    pub trace: Trace,
    pub effect: &'a Effect,
    /// As it was written.
    pub sql: &'a str,
    pub rendered: Rendered,
    pub query_id: String,
    /// `None` for a step of a batch, and where there is no history.
    pub before: Option<Marks>,
    pub watch: &'a Watch<'a>,
    pub started: Instant,
    reported: Cell<Instant>,
    /// The most parts that its mutation has had left.
    parts: Cell<u64>,
}

impl<'a> Step<'a> {
    pub fn new(
        link: &'a Link,
        job: &Job<'a>,
        trace: Trace,
        before: Option<Marks>,
        watch: &'a Watch<'a>,
    ) -> Result<Self> {
        let (sql, started) = (statement_of(job)?, Instant::now());
        Ok(Self {
            link,
            trace,
            effect: job.effect,
            sql,
            rendered: link.topology.render(sql)?,
            query_id: format!("yodel:{}", job.key),
            before,
            watch,
            started,
            reported: Cell::new(started),
            parts: Cell::new(0),
        })
    }

    /// How long it may take, and the setting that says so. Zero is no limit.
    pub fn limit(&self) -> (Duration, &'static str) {
        let Self { trace, effect, link, .. } = self;
        let grows_with_rows = effect.scans
            || effect.inserts
            || effect.classes.contains(&Class::Rewrite)
            || trace.mutates
            || matches!(trace.verb, Verb::Insert | Verb::Update | Verb::Optimize);
        match grows_with_rows {
            true => (link.timeouts.scan, "scan_timeout"),
            false => (link.timeouts.statement, "statement_timeout"),
        }
    }

    pub fn mutations(&self) -> Result<Vec<Mutation>> {
        match &self.before {
            Some(before) => mutations::read(self.link, &self.trace, before),
            None => Ok(Vec::new()),
        }
    }

    /// Fails if a mutation of the table fails, and kills it if it is the step's own.
    pub fn refuse_failing(&self, mutations: &[Mutation]) -> Result<()> {
        let failing = mutations.iter().find_map(|found| Some((found, found.failure.as_ref()?)));
        let (Some((mutation, cause)), Some(table)) = (failing, self.trace.mutable()) else {
            return Ok(());
        };
        if !mutation.is_own {
            return Err(mutation.obstacle(self.link, table));
        }
        mutations::kill_own(self.link, table, mutations)?;
        let name = mutation.name(table);
        let error =
            Error::new(format!("{name} failed and was killed, so it is partly applied: {cause}"));
        Err(error.hint(match self.trace.defines {
            true => "the table has its new definition, and the parts that failed may be unreadable: put the old definition back, and fix their rows",
            false => "some parts have the change and others do not: look at the rows before you go on",
        }))
    }

    /// Waits until no mutation of the step's is unfinished. `stop` may give a reason not to.
    pub fn await_mutations(&self, stop: impl Fn() -> Result<()>) -> Result<()> {
        loop {
            let mutations = self.mutations()?;
            if mutations.iter().all(|mutation| mutation.is_done || !mutation.is_own) {
                return Ok(());
            }
            self.refuse_failing(&mutations)?;
            self.pause()?;
            stop()?;
        }
    }

    pub fn pause(&self) -> Result<()> {
        sleep(GLANCE);
        self.look_in()
    }

    /// Checks the lock, and now and then reports progress.
    pub fn look_in(&self) -> Result<()> {
        self.link.check_lock()?;
        if self.reported.get().elapsed() >= REPORT_EVERY {
            self.reported.set(Instant::now());
            // A server too busy to say how far the step is must not fail the step.
            let (phase, done) = self.how_far().ok().flatten().unzip();
            let waits_for = self.queued_hosts().unwrap_or_default();
            let (elapsed, phase) = (self.started.elapsed(), phase.map(str::to_owned));
            (self.watch.report)(Progress::Working { elapsed, phase, done, waits_for });
        }
        Ok(())
    }

    fn how_far(&self) -> Result<Option<(&'static str, (u64, u64))>> {
        let mutations = self.mutations()?;
        let left: u64 =
            mutations.iter().filter(|found| found.is_own).map(|own| own.parts_left).sum();
        self.parts.set(self.parts.get().max(left));
        if left > 0 {
            return Ok(Some(("mutating parts", (self.parts.get() - left, self.parts.get()))));
        }
        Ok(self.rows_read()?.filter(|(_, all)| *all > 0).map(|rows| ("reading rows", rows)))
    }

    /// If the statement still runs, the rows that it has read and the rows that it will.
    pub fn rows_read(&self) -> Result<Option<(u64, u64)>> {
        let (processes, id) = (self.link.processes(), quote_literal(&self.query_id));
        let sql =
            format!("SELECT read_rows, total_rows_approx FROM {processes} WHERE query_id = {id}");
        Ok(self.link.read(&sql)?.first().and_then(|row| row.number(0).zip(row.number(1))))
    }

    /// The hosts that have the statement in their queue, and have not finished it.
    pub fn queued_hosts(&self) -> Result<Vec<String>> {
        if self.rendered.reach != Reach::OnCluster {
            return Ok(Vec::new());
        }
        let rows = self.link.read(&format!(
            "SELECT DISTINCT concat(host, ':', toString(port)) AS name \
             FROM system.distributed_ddl_queue \
             WHERE settings['log_comment'] = {} AND status IN ('Inactive', 'Active') ORDER BY name",
            quote_literal(&self.query_id)
        ))?;
        Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
    }
}

pub fn statement_of<'j>(job: &Job<'j>) -> Result<&'j str> {
    match job.statements {
        [statement] => Ok(statement),
        _ => Err(Error::new("ClickHouse cannot run several statements as one step")),
    }
}
