//! A live PostgreSQL server: the history, the lock, and running steps.

pub use crate::connection::{Failure, Record, Session, SqlState};
