//! Fills the shadows a range of pages at a time, which needs no key.
//!
//! A row that a writer adds or moves gets its value from the trigger, so only the pages that were
//! there at the start need a visit.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use yodel_core::data::{Receipt, Receipts};
use yodel_core::{Result, Watch};

use super::ColumnStep;
use crate::model::name::join;
use crate::model::online::BACKFILLING;
use crate::sql::{quote_ident, quote_literal};

/// How long a batch may hold the locks of its rows.
const BATCH_TIME: Duration = Duration::from_millis(25);

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// The tables that are done.
    done: Vec<String>,
    /// The file of the table under way. A rewrite, which moves rows, gives it another.
    file: String,
    next_page: u64,
    end_page: u64,
    pages_per_batch: u64,
}

impl ColumnStep<'_> {
    pub(super) fn backfill(
        &mut self,
        receipt: Receipt,
        receipts: &mut Receipts,
        watch: &Watch,
    ) -> Result<()> {
        let mut cursor: Cursor =
            if receipt.state.is_null() { Cursor::default() } else { receipt.state()? };
        let (work, model) = self.derived()?;
        let leaves: Vec<_> = work
            .tables()
            .into_iter()
            .flat_map(|table| {
                model.catalog().leaves(table).into_iter().map(move |leaf| (table, leaf))
            })
            .collect();
        let Some((table, leaf)) =
            leaves.iter().find(|(_, leaf)| !cursor.done.contains(&leaf.to_string()))
        else {
            return self.live.commit_batch(self.job, &[], receipt.ending_phase(), receipts, watch);
        };
        let shadows = || work.shadows.iter().filter(|shadow| shadow.table == **table);
        let assignments = join(
            shadows().map(|shadow| format!("{} = {}", quote_ident(&shadow.name), shadow.value)),
            ", ",
        );
        let unfilled = join(
            shadows()
                .map(|shadow| format!("{} IS NOT DISTINCT FROM NULL", quote_ident(&shadow.name))),
            " AND ",
        );
        let update = format!(
            "UPDATE ONLY {leaf} {} SET {assignments} WHERE {unfilled}",
            quote_ident(&table.name)
        );
        let (leaf, count) = (leaf.to_string(), leaves.len());

        let size = "SELECT pg_catalog.pg_relation_filenode($), pg_catalog.pg_relation_size($) / pg_catalog.current_setting('block_size')::int";
        let size = self.live.session.query_one(&size.replace('$', &quote_literal(&leaf)))?;
        if size.text(0) != cursor.file {
            (cursor.file, cursor.next_page, cursor.end_page) =
                (size.text(0).to_owned(), 0, size.number(1).unwrap_or(0));
        }
        let pages = match self.last_batch {
            Some(time) => {
                (cursor.pages_per_batch as f64
                    * (BATCH_TIME.as_secs_f64() / time.as_secs_f64()).clamp(0.25, 2.0))
                    as u64
            }
            None => 8,
        };
        let (from, pages) = (cursor.next_page, pages.clamp(1, 4096));
        (cursor.next_page, cursor.pages_per_batch) = (cursor.end_page.min(from + pages), pages);
        let mut statements = vec![
            format!("SET LOCAL {BACKFILLING} = 'on'"),
            "SET LOCAL enable_seqscan = off".to_owned(),
        ];
        statements.extend(
            self.silences_triggers
                .then(|| "SET LOCAL session_replication_role = replica".to_owned()),
        );
        statements.push(format!(
            "{update} AND ctid >= '({from},0)' AND ctid < '({},0)'",
            cursor.next_page
        ));
        let share = (cursor.done.len() as f64
            + cursor.next_page as f64 / cursor.end_page.max(1) as f64)
            / count as f64;
        if cursor.next_page == cursor.end_page {
            cursor.done.push(leaf);
        }
        let started = Instant::now();
        let receipt = Receipt { batches: receipt.batches + 1, share: Some(share), ..receipt }
            .with_state(&cursor);
        self.live.commit_batch(self.job, &statements, receipt, receipts, watch)?;
        self.last_batch = Some(started.elapsed());
        Ok(())
    }
}
