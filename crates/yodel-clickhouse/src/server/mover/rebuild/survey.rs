//! What a rebuild will do to a live table, and what stands in its way.

use yodel_core::data::{Receipts, Survey};
use yodel_core::history::DECLARED_RUN;
use yodel_core::{Error, Exit, Result};

use super::shape::{Shape, keeps_block_numbers, merges_change_rows};
use super::writers::Writers;
use super::{Rebuild, merging};
use crate::server::mover::loans::{self, HOLD};
use crate::server::mutations::rows_of;
use crate::server::query;
use crate::sql::quote_literal;

impl Rebuild<'_> {
    /// A swap detaches a table's views for an instant, and rows that are copied after it come
    /// after newer ones. No later run resumes a declarative apply, so that one leaves no tail.
    pub fn needs_fence(&self, shape: &Shape, writers: &Writers) -> bool {
        writers.is_read || shape.order_matters() || self.job.migration.starts_with(DECLARED_RUN)
    }

    pub fn survey(&self, receipts: &Receipts) -> Result<Survey> {
        let (mut survey, state) = (Survey::default(), self.state(receipts)?);
        if !self.link.is_alone() || self.made.engine().is_replicated() {
            survey.obstacles.push(self.not_on_one_server());
            return Ok(survey);
        }
        if self.has_swapped(&state)? {
            survey.notes.push(format!(
                "{} is swapped, and may lack its newest rows until the step ends",
                self.table
            ));
            return Ok(survey);
        }
        let Some(old) = loans::live(self.link, &self.table)? else { return Ok(survey) };
        let (shape, writers) =
            (Shape::new(&old, &self.made, &self.spec), Writers::read(self.link, &self.table)?);
        let fences = self.needs_fence(&shape, &writers);
        let fenced: Vec<_> = [&self.table]
            .into_iter()
            .chain(writers.levels.iter().flatten())
            .map(ToString::to_string)
            .collect();
        survey.notes.push(match fences {
            true => format!("inserts into {} are refused for a moment around the swap, and writers must retry them", fenced.join(", ")),
            false => "writers go on, and must retry an insert that fails at the instant of the swap; readers miss the newest rows for a moment after it".to_owned(),
        });
        if !loans::give_back(&old, &[HOLD]).is_empty() {
            survey.notes.push(format!(
                "a stopped run still holds the merges of {}, so its parts pile up",
                self.table
            ));
        } else if merges_change_rows(&old) {
            survey.notes.push(format!("the merges of {} are held until the swap", self.table));
        } else if !keeps_block_numbers(&old) {
            survey.notes.push(format!("the merges of {} are held too, if the server cannot turn on enable_block_number_column for it", self.table));
        }
        survey.obstacles.extend(writers.obstacle(self.link, fences, false)?);
        if state.source.is_empty() {
            survey.obstacles.extend(self.lasting_obstacle(&shape)?);
            // An earlier step may yet bring a column that the count needs. It is taken again before the copy.
            match self.merged_rows(&shape) {
                Ok(Some(merged)) if self.spec.allow_merging => survey.notes.push(merged),
                Ok(merged) => {
                    survey.obstacles.extend(merged.map(|merged| self.would_merge(merged)))
                }
                Err(_) => survey.notes.push(
                    "the rows that would be merged are counted just before the copy".to_owned(),
                ),
            }
        }
        Ok(survey)
    }

    /// Just before the copy begins.
    pub fn last_obstacle(&self, shape: &Shape) -> Result<Option<Error>> {
        let writers = Writers::read(self.link, &self.table)?;
        let unfinished = format!(
            "SELECT mutation_id FROM system.mutations WHERE {} AND NOT is_done",
            rows_of(&self.table)
        );
        let mutating = self.link.read(&unfinished)?.first().map(|mutation| {
            Error::refused(format!("{} of {} has not finished", mutation.text(0), self.table))
                .hint("apply again once it has")
        });
        let merged = if self.spec.allow_merging { None } else { self.merged_rows(shape)? };
        Ok(self
            .lasting_obstacle(shape)?
            .or(writers.obstacle(self.link, self.needs_fence(shape, &writers), true)?)
            .or(mutating)
            .or(merged.map(|merged| self.would_merge(merged))))
    }

    fn lasting_obstacle(&self, shape: &Shape) -> Result<Option<Error>> {
        let (table, engine) = (&self.table, shape.old.engine());
        let facts = self.link.read(&format!(
            "SELECT engine, (SELECT sum(bytes_on_disk) FROM system.parts WHERE {rows} AND active), \
             (SELECT sum(unreserved_space) FROM system.disks WHERE name IN \
              (SELECT disk_name FROM system.parts WHERE {rows} AND active)), \
             (SELECT sum(bytes_on_disk) FROM system.parts WHERE {} AND active) \
             FROM system.databases WHERE name = {}",
            rows_of(&self.twin),
            quote_literal(&table.database),
            rows = rows_of(table),
        ))?;
        let Some(facts) = facts.first() else { return Ok(None) };
        let [bytes, free, abandoned] =
            [1, 2, 3].map(|column| facts.number::<u64>(column).unwrap_or(0));
        // A new order may compress less well, and merges need room too.
        let needed = bytes + bytes / 2;
        Ok(if engine.is_replicated() || !engine.is_merge_tree() || facts.text(0) != "Atomic" {
            Some(self.not_on_one_server())
        } else if shape.columns.is_empty() {
            Some(
                Error::refused(format!("the new {table} shares no stored column with the old one"))
                    .hint("drop it in one migration, and create it in the next"),
            )
        } else if needed > free.saturating_add(abandoned) {
            Some(
                Error::refused(format!(
                    "a copy of {table} needs about {} MiB, and its disks have {} free",
                    needed >> 20,
                    free >> 20
                ))
                .hint("make room, and apply again"),
            )
        } else {
            None
        })
    }

    fn not_on_one_server(&self) -> Error {
        Error::with_exit(
            Exit::Manual,
            format!(
                "yodel rebuilds only an unreplicated MergeTree table in an Atomic database on one server, unlike {}",
                self.table
            ),
        )
        .hint("stop its writers, and copy and exchange it in a migration from `yodel new <name> --sql`")
    }

    fn merged_rows(&self, shape: &Shape) -> Result<Option<String>> {
        let Some(sql) = merging::query(shape, &self.table) else { return Ok(None) };
        let counts = query::first_row(self.link, &sql)?;
        let counts = counts.and_then(|row| row.number::<u64>(0).zip(row.number::<u64>(1)));
        let (merged, revived) = counts.ok_or_else(|| Error::new("the server gave no count"))?;
        Ok((merged + revived > 0).then(|| {
            format!(
                "the new key or engine of {} merges {merged} rows into others, and keeps {revived} that would have been merged away",
                self.table
            )
        }))
    }

    fn would_merge(&self, merged: String) -> Error {
        Error::refused(merged).hint(format!(
            "if that is meant, add \"allow_merging\": true to the step's spec in migration.json, and run `yodel lint --update-checksum {}`",
            self.job.migration
        ))
    }
}
