//! The working session's settings: yodel's own, and those that a migration makes for itself.

use std::time::Duration;

use super::{Failure, Session};
use crate::sql::quote_literal;

/// `DISCARD ALL`, but for the advisory lock and cached plans.
const FORGET: &str = "RESET ALL; SET SESSION AUTHORIZATION DEFAULT; RESET role; CLOSE ALL; \
    DEALLOCATE ALL; UNLISTEN *; DISCARD TEMP; DISCARD SEQUENCES";

pub struct Settings {
    /// Chooses the search path with which a migration starts, until the transaction ends.
    local_path: String,
    /// What every migration starts with.
    own: String,
    /// The session does not have them now, or has a finished migration's as well.
    is_stale: bool,
    /// The timeouts that the running migration has set. They win over the environment's.
    chosen: Vec<String>,
}

impl Settings {
    pub fn new(login_path: &str) -> Self {
        // A bare name lives in `public`, even where a schema is named after the user. The rest of
        // the path stays, since hosted servers find their extensions through it.
        let path = match login_path.trim() {
            "" => "public".to_owned(),
            rest => format!("public, {rest}"),
        };
        let choose = |local| {
            format!(
                "SELECT pg_catalog.set_config('search_path', {}, {local})",
                quote_literal(&path)
            )
        };
        Self {
            local_path: choose(true),
            own: format!("SET standard_conforming_strings = on; {}", choose(false)),
            is_stale: true,
            chosen: Vec::new(),
        }
    }

    /// Runs `SET`s now, and again at the start of every migration.
    pub fn keep(&mut self, session: &mut Session, sets: &str) -> Result<(), Failure> {
        session.execute(sets)?;
        self.own = format!("{}; {sets}", self.own);
        Ok(())
    }

    pub fn expire(&mut self) {
        self.is_stale = true;
        self.chosen.clear();
    }

    /// What to send before a step, in its message. It commits by itself, so that it outlasts the
    /// step's failure.
    pub fn due(&self) -> String {
        match self.is_stale {
            true => format!("BEGIN READ WRITE; {FORGET}; {}; COMMIT;", self.own),
            false => String::new(),
        }
    }

    /// Sends what is due, in a round trip of its own.
    pub fn refresh(&mut self, session: &mut Session) -> Result<(), Failure> {
        if self.is_stale {
            session.execute(&self.due()).inspect_err(|_| session.roll_back())?;
            self.is_stale = false;
        }
        Ok(())
    }

    /// Gives a user's query its search path. Within a migration, that is the migration's own.
    pub fn for_query(&self) -> &str {
        if self.is_stale { &self.local_path } else { "" }
    }

    /// `SET`s of the timeouts that the migration has left to yodel. `scope` is `LOCAL` or `SESSION`.
    pub fn timeouts(&self, scope: &str, lock: Duration, statement: Duration) -> String {
        let limits = [("lock_timeout", lock), ("statement_timeout", statement)].into_iter();
        let left = limits.filter(|(name, _)| !self.is_chosen(name));
        left.map(|(name, limit)| format!("SET {scope} {name} = {};", milliseconds(limit))).collect()
    }

    /// Undoes [`Self::timeouts`] for the session.
    pub fn without_timeouts(&self) -> String {
        let names = ["lock_timeout", "statement_timeout"].into_iter();
        names.filter(|name| !self.is_chosen(name)).map(|name| format!("RESET {name};")).collect()
    }

    pub fn is_chosen(&self, timeout: &str) -> bool {
        self.chosen.iter().any(|name| name == timeout)
    }

    /// Takes in what a step that succeeded, after [`Self::due`], did to the session.
    pub fn follow(&mut self, session: &mut Session, has_set: bool) -> Result<(), Failure> {
        self.is_stale = false;
        // Files are UTF-8, whatever the header of a dump says.
        if session.reported("client_encoding").is_some_and(|encoding| encoding != "UTF8") {
            session.execute("SET client_encoding = 'UTF8'")?;
        }
        if has_set {
            // Not through `Session::read`, whose own settings would show.
            let rows = session.query(
                "SELECT name FROM pg_catalog.pg_settings \
                 WHERE source OPERATOR(pg_catalog.=) 'session'",
            )?;
            self.chosen = rows.iter().map(|row| row.text(0).to_owned()).collect();
        }
        Ok(())
    }
}

/// A limit as the server takes it. It never rounds down to zero, which means no limit.
pub fn milliseconds(limit: Duration) -> u128 {
    limit.as_nanos().div_ceil(1_000_000).min(i32::MAX as u128)
}
