//! Watches a running statement from a second session: how far it is, and whom it waits for.

use std::time::{Duration, Instant};

use yodel_core::{Progress, Result, Watch};

use super::{Failure, Session};
use crate::connection::Patience;

/// Names the process `pid`, whose row of `pg_stat_activity` is `a`. Its query may hold a secret.
pub const SESSION_IN_WORDS: &str = "concat(\
    coalesce('process ' || nullif(pid, 0), 'a prepared transaction'), \
    ' (' || nullif(concat_ws(', ', nullif(a.application_name, ''), 'user ' || a.usename, \
    'from ' || host(a.client_addr), nullif(a.backend_type, 'client backend')), '') || ')')";

const REPORT_EVERY: Duration = Duration::from_secs(1);

pub struct Monitor {
    open: Box<dyn Fn() -> Result<Session> + Send>,
    /// Opened for the first statement that takes long.
    session: Option<Session>,
    query: String,
    /// Whom the last statement was last seen to wait for.
    pub waited_for: Vec<String>,
}

impl Monitor {
    /// `backend` is the server's process for the working session.
    pub fn new(working: &Session, backend: u32) -> Self {
        let query = include_str!("progress.sql")
            .replace("{session}", SESSION_IN_WORDS)
            .replace("{backend}", &backend.to_string());
        Self { open: Box::new(working.opener()), session: None, query, waited_for: Vec::new() }
    }

    /// Sends `sql`, reports on it and passes on the server's notices. Ctrl-C cancels it.
    pub fn execute(
        &mut self,
        working: &mut Session,
        sql: &str,
        watch: &Watch,
    ) -> Result<(), Failure> {
        let start = Instant::now();
        // Early enough to see who is in the way before a short lock timeout ends the wait.
        let mut next_look = REPORT_EVERY.min(working.lock_timeout / 2);
        self.waited_for.clear();
        working.take_notices();
        let outcome = working.execute_watched(sql, &mut || {
            if watch.interrupt.is_raised() {
                return Patience::Cancel;
            }
            if start.elapsed() >= next_look {
                let progress = self.look(start.elapsed());
                if next_look >= REPORT_EVERY {
                    (watch.report)(progress);
                }
                next_look = start.elapsed() + REPORT_EVERY;
            }
            Patience::Wait
        });
        for notice in working.take_notices() {
            let severity = notice.severity().to_lowercase();
            (watch.report)(Progress::Note(format!("{severity}: {}", notice.message())));
        }
        outcome
    }

    /// Without a second session, the statement goes on and only its time is known.
    fn look(&mut self, elapsed: Duration) -> Progress {
        let mut session = self.session.take().or_else(|| (self.open)().ok());
        let rows = session.as_mut().and_then(|session| session.query_briefly(&self.query).ok());
        self.session = session.filter(|_| rows.is_some());
        let rows = rows.unwrap_or_default();
        let waits_for: Vec<_> =
            rows.iter().filter_map(|row| Some(row.get(0)?.to_owned())).collect();
        if !waits_for.is_empty() {
            self.waited_for.clone_from(&waits_for);
        }
        let work = rows.iter().find(|row| row.get(1).is_some());
        let done = work.and_then(|row| row.number(2).zip(row.number(3)));
        Progress::Working {
            elapsed,
            phase: work.map(|row| row.text(1).to_owned()),
            done: done.filter(|(_, total)| *total > 0),
            waits_for,
        }
    }
}
