//! The binary against real ClickHouse engines, one module per topic.

mod clusters;
mod connections;
mod drift;
mod emulator;
mod engines;
mod kills;
mod locks;
mod mutations;
mod runs;

const YODEL: &str = env!("CARGO_BIN_EXE_yodel");
