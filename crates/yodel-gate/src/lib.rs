//! Who may apply what: the plan digest, the approval ledger and the gate's decision.
//!
//! This crate runs `git`. It knows no database.

mod branch;
mod git;
mod ledger;
mod subject;

pub use git::Repository;
pub use ledger::{Entry, EntryKind, Ledger, Published, Standing};
pub use subject::{PendingWork, PlanKind, Rules, Subject, parse_digest};
