//! Data steps on PostgreSQL, where a batch and its receipt are one transaction.

use yodel_core::data::{
    Batch, DataJob, Key, Leftover, Mover, Procedure, Receipt, Receipts, Survey,
};
use yodel_core::{DataStepKind, Result, Watch};

use super::{Failure, Live, column, reads};
use crate::sql::quote_literal;

impl Live {
    /// Runs `statements` and stores `receipt`, with the rows that they wrote added, as one
    /// transaction. It is tried again after a lock timeout or a deadlock.
    pub(super) fn commit_batch(
        &mut self,
        job: &DataJob,
        statements: &[String],
        receipt: Receipt,
        receipts: &mut Receipts,
        watch: &Watch,
    ) -> Result<()> {
        let mut stored = receipt.clone();
        let outcome = self.retrying(true, watch, |live| {
            let attempt = live.send_batch(job, statements, &receipt, watch);
            stored = attempt.inspect_err(|_| live.session.roll_back())?;
            Ok(())
        });
        outcome.map_err(|failure| self.explain(true, failure, watch))?;
        receipts.add(stored);
        Ok(())
    }

    pub(super) fn send_batch(
        &mut self,
        job: &DataJob,
        statements: &[String],
        receipt: &Receipt,
        watch: &Watch,
    ) -> Result<Receipt, Failure> {
        self.settings.refresh(&mut self.session)?;
        let timeouts = self.settings.timeouts("LOCAL", self.timeouts.lock, self.timeouts.scan);
        // Rows that a policy hides would be left out with no word.
        let mut message = format!("BEGIN;{timeouts}SET LOCAL row_security = off;\n");
        statements.iter().for_each(|statement| message.extend([statement, "\n;"]));
        self.monitor.execute(&mut self.session, &message, watch)?;
        let rows = receipt.rows + self.session.rows_written();
        let receipt = Receipt { rows, ..receipt.clone() };
        let commit = self.history.with_batch(job.key, &receipt) + "COMMIT";
        self.monitor.execute(&mut self.session, &commit, watch).map(|()| receipt)
    }
}

impl Mover for Live {
    fn receipts(&mut self, key: &str) -> Result<Vec<String>> {
        self.history.receipts(&mut self.session, key)
    }

    fn survey(&mut self, job: &DataJob, receipts: &Receipts) -> Result<Survey> {
        match job.step.kind {
            DataStepKind::Column => column::survey(self, job, receipts),
            _ => Ok(Survey::default()),
        }
    }

    fn leftovers(&mut self) -> Result<Vec<Leftover>> {
        column::leftovers(&mut self.session)
    }

    fn key(&mut self, table: &str, key: &str) -> Result<Key> {
        // Through COALESCE, a domain gives its base type.
        let query = format!(
            "SELECT pg_catalog.pg_typeof(coalesce((SELECT {key} FROM {table} LIMIT 0), NULL)) \
             IN ('int2', 'int4', 'int8')"
        );
        let row = reads::rows(&mut self.session, &query, "1", &self.settings, &self.timeouts)?;
        let is_integer = row.first().is_some_and(|row| row.flag(0));
        let as_literal = match is_integer {
            true => "yodel_key",
            // JSON prints times with their offset, whatever the session's styles are.
            false => "pg_catalog.quote_literal(pg_catalog.to_json(yodel_key) #>> '{}')",
        };
        Ok(Key { is_integer, as_literal: as_literal.to_owned() })
    }

    fn first_column(&mut self, sql: &str) -> Result<Vec<Option<String>>> {
        let rows = reads::rows(&mut self.session, sql, "ALL", &self.settings, &self.timeouts)?;
        Ok(rows.iter().map(|row| row.values().next().flatten().map(str::to_owned)).collect())
    }

    fn literal(&self, text: &str) -> String {
        quote_literal(text)
    }

    /// A dead runner's session held the lock until it ended, so there is nothing to wait for.
    fn take_over(&mut self, _: &DataJob, _: &Watch) -> Result<()> {
        self.history.prepare(&mut self.session)
    }

    fn procedure<'s>(&'s mut self, job: &'s DataJob) -> Result<Box<dyn Procedure + 's>> {
        Ok(Box::new(column::ColumnStep::new(self, job)?))
    }

    fn run_batch(
        &mut self,
        job: &DataJob,
        batch: &Batch,
        receipt: Receipt,
        receipts: &mut Receipts,
        watch: &Watch,
    ) -> Result<()> {
        let settings = batch.settings.iter().map(|(name, value)| {
            let [name, value] = [name, value].map(|text| quote_literal(text));
            format!("SELECT pg_catalog.set_config({name}, {value}, true)")
        });
        let statements: Vec<_> = settings.chain(batch.statements.iter().cloned()).collect();
        self.commit_batch(job, &statements, receipt, receipts, watch)
    }
}
