//! Projects, real servers and the oracle, for tests and benchmarks.

pub mod clickhouse;
pub mod postgres;
mod project;

pub use project::{Project, Run};
