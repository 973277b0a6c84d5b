//! The binary against real PostgreSQL servers, one module per topic.

mod connections;
mod emulator;
mod history;
mod kills;
mod servers;
mod sessions;
mod waits;

const YODEL: &str = env!("CARGO_BIN_EXE_yodel");
