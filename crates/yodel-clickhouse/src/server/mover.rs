//! Data steps on ClickHouse.

use yodel_core::data::{
    Batch, DataJob, Key, Leftover, Mover, Procedure, Receipt, Receipts, Survey,
};
use yodel_core::{Error, Exit, Result, Watch};

use super::ClickhouseServer;
use crate::sql::quote_literal;

fn unsupported() -> Error {
    Error::with_exit(Exit::Manual, "this release runs no data step on ClickHouse")
}

impl Mover for ClickhouseServer {
    fn receipts(&mut self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn survey(&mut self, _: &DataJob, _: &Receipts) -> Result<Survey> {
        Ok(Survey { notes: Vec::new(), obstacles: vec![unsupported()] })
    }

    fn leftovers(&mut self) -> Result<Vec<Leftover>> {
        Ok(Vec::new())
    }

    fn key(&mut self, _: &str, _: &str) -> Result<Key> {
        Err(unsupported())
    }

    fn first_column(&mut self, _: &str) -> Result<Vec<Option<String>>> {
        Err(unsupported())
    }

    fn literal(&self, text: &str) -> String {
        quote_literal(text)
    }

    fn take_over(&mut self, _: &DataJob, _: &Watch) -> Result<()> {
        Err(unsupported())
    }

    fn procedure<'s>(&'s mut self, _: &'s DataJob) -> Result<Box<dyn Procedure + 's>> {
        Err(unsupported())
    }

    fn run_batch(
        &mut self,
        _: &DataJob,
        _: &Batch,
        _: Receipt,
        _: &mut Receipts,
        _: &Watch,
    ) -> Result<()> {
        Err(unsupported())
    }
}
