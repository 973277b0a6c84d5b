//! The ClickHouse dialect of yodel.

pub mod emulator;
pub mod http;
pub mod server;
pub mod sql;
pub mod topology;
