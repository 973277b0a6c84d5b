//! The schema rules, and the names that they know.

pub mod rules;

use std::sync::LazyLock;

use yodel_core::lint::Names;

pub static NAMES: LazyLock<Names> = LazyLock::new(|| Names::parse(include_str!("names.txt")));
