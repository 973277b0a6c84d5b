//! The binary against real PostgreSQL servers, one module per topic.

mod changes;
mod clauses;
mod connections;
mod emulator;
mod history;
mod kills;
mod lock_cases;
mod locks;
mod random;
mod servers;
mod sessions;
mod team;
mod waits;

const YODEL: &str = env!("CARGO_BIN_EXE_yodel");
