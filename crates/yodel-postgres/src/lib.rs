//! The PostgreSQL dialect of yodel.

pub mod connection;
pub mod emulator;
pub mod server;
pub mod sql;
