//! The commands that need no server.

mod lint;
mod new;

const YODEL: &str = env!("CARGO_BIN_EXE_yodel");
