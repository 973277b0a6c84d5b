//! The schema rules, and how a model breaks them.

pub mod rules;

use std::sync::LazyLock;

use yodel_core::lint::Names;

/// What the server and its contrib extensions know.
pub fn names() -> &'static Names {
    static NAMES: LazyLock<Names> = LazyLock::new(|| Names::parse(include_str!("names.txt")));
    &NAMES
}
