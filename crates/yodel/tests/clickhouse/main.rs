//! The binary against real ClickHouse engines, one module per topic.

mod engines;

const YODEL: &str = env!("CARGO_BIN_EXE_yodel");
