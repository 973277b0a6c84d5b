//! What became of a step whose answer nobody got.

use yodel_core::{Error, Fate, Result};

use super::marks::{self, Mark, Marks};
use super::mutations;
use super::step::Step;
use super::trace::{Part, has_part};
use crate::sql::{Name, Verb, quote_literal};

impl Step<'_> {
    /// Waits for the statement and its mutation to end, and then looks at what they left.
    pub fn fate(&self) -> Result<Fate> {
        let stop = || match self.watch.interrupt.is_raised() {
            true => Err(Error::new("interrupted while waiting for a statement, which goes on")),
            false => Ok(()),
        };
        while self.rows_read()?.is_some() || self.is_queued()? {
            self.pause()?;
            stop()?;
        }
        self.await_mutations(stop)?;
        self.evidence()
    }

    fn is_queued(&self) -> Result<bool> {
        let (hosts, (limit, _)) = (self.queued_hosts()?, self.limit());
        if !hosts.is_empty() && !limit.is_zero() && self.started.elapsed() > limit {
            return Err(Error::new(format!("the statement is still in the queue of {}", hosts.join(", ")))
                .hint("bring those hosts back, or take them out of the cluster, and run the command again"));
        }
        Ok(!hosts.is_empty())
    }

    /// What the server shows now.
    pub fn evidence(&self) -> Result<Fate> {
        let trace = &self.trace;
        Ok(match (&self.before, &trace.adds, trace.names.first()) {
            _ if matches!(trace.verb, Verb::Read | Verb::Optimize) => Fate::NotRan,
            (Some(before), ..) if !trace.is_traceless => self.compare(before)?,
            // It was in a batch, which holds only what was not there before.
            (None, Some(parts), Some(table)) => self.look_for(table, parts)?,
            _ => Fate::Unknown(format!(
                "it leaves no sign in the catalog; its query_id in system.query_log is {}",
                quote_literal(&self.query_id)
            )),
        })
    }

    fn look_for(&self, table: &Name, parts: &[Part]) -> Result<Fate> {
        let found = self.link.read(&format!(
            "SELECT create_table_query FROM system.tables WHERE database = {} AND name = {}",
            quote_literal(&table.database),
            quote_literal(&table.name)
        ))?;
        let has_all = |definition| parts.iter().all(|part| has_part(definition, part));
        Ok(if found.first().is_some_and(|row| has_all(row.text(0))) {
            Fate::Ran
        } else {
            Fate::NotRan
        })
    }

    fn compare(&self, before: &Marks) -> Result<Fate> {
        let mutations = self.mutations()?;
        let (mut ran, mut not_ran) = (Vec::new(), Vec::new());
        for (host, now) in marks::read(self.link, &self.trace)? {
            let Some(then) = before.get(&host) else {
                return Ok(Fate::Unknown(format!("{host} was not in the cluster then")));
            };
            let has_mutation = mutations.iter().any(|found| found.is_own && found.host == host);
            match self.on_one_host(then, &now, has_mutation) {
                Fate::Ran => ran.push(host),
                Fate::NotRan => not_ran.push(host),
                unknown => return Ok(unknown),
            }
        }
        let was_killed = !mutations.iter().any(|mutation| mutation.is_own);
        Ok(match self.trace.mutable().filter(|_| was_killed) {
            _ if ran.is_empty() => Fate::NotRan,
            _ if !not_ran.is_empty() => Fate::Unknown(format!(
                "it took effect on {}, and not on {}; if you make the hosts alike by hand, yodel can tell",
                ran.join(", "),
                not_ran.join(", ")
            )),
            _ if self.effect.inserts => {
                Fate::Unknown("the table is there, and may lack some of its rows".to_owned())
            }
            Some(table) if let Some(column) = mutations::unconverted_column(self.link, table)? => {
                Fate::Unknown(format!(
                    "it is partly applied: some parts of {table} still hold {column} in its old type"
                ))
            }
            _ => Fate::Ran,
        })
    }

    /// A statement that changed no definition either did not run, or does nothing if it runs again.
    fn on_one_host(&self, then: &Mark, now: &Mark, has_mutation: bool) -> Fate {
        let unknown = |reason: &str| Fate::Unknown(reason.to_owned());
        let definitions = match (then.last != now.last, then.all != now.all) {
            (true, _) => Fate::Ran,
            (_, true) => unknown("some of its objects have changed, and the last has not"),
            _ => Fate::NotRan,
        };
        if !self.trace.mutates {
            return definitions;
        }
        let mutation = if has_mutation {
            Fate::Ran
        } else if !then.records_mutations {
            unknown("the table's engine keeps no record of its mutations")
        } else if now.mutation > then.mutation || now.mutated > then.mutated {
            unknown("the table has been mutated since, and it may be partly applied")
        } else {
            Fate::NotRan
        };
        match self.trace.defines && definitions != mutation {
            true => unknown("only some of its commands show in the table"),
            false => mutation,
        }
    }
}
