//! Projects, real servers and the oracle, for tests and benchmarks.

mod project;

pub use project::{Project, Run};
