//! The PostgreSQL dialect of yodel.

pub mod catalog;
pub mod connection;
pub mod emulator;
pub mod server;
pub mod sql;
