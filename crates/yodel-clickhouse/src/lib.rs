//! The ClickHouse dialect of yodel.

mod dialect;
pub mod emulator;
pub mod http;
mod lint;
mod model;
pub mod server;
pub mod sql;
mod tenant;
pub mod topology;

pub use dialect::Clickhouse;
