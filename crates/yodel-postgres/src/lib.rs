//! The PostgreSQL dialect of yodel.

pub mod catalog;
pub mod connection;
mod dialect;
pub mod emulator;
mod lint;
pub mod model;
pub mod server;
mod settle;
pub mod sql;
mod tenant;

pub use dialect::Postgres;
