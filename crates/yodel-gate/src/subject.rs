//! What an approval is of: everything that the plan digest covers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use yodel_core::config::Gate;
use yodel_core::{Error, ObjectId, Result, hash};

const DIGEST_PREFIX: &str = "jcs1-sha256:";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlanKind {
    Apply,
    Revert,
    Baseline,
    Cleanup,
}

impl fmt::Display for PlanKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The rules of the gate that a plan must pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub gate: Gate,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingWork {
    pub id: String,
    pub checksum: String,
    /// The steps that already succeeded.
    pub finished: Vec<usize>,
}

/// What a run would do and the state that it would start from. It names no host and no user, so
/// a failover keeps the digest, and the reader and the writer agree on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub kind: PlanKind,
    pub environment: String,
    pub database: String,
    pub topology: Option<String>,
    pub rules: Rules,
    pub pending: Vec<PendingWork>,
    /// The checksum of each applied migration.
    pub applied: BTreeMap<String, String>,
    /// The `seq` of the last revert, so that no approval from before it holds after it.
    pub last_revert: Option<i64>,
    /// A hash of each live object.
    pub live: BTreeMap<ObjectId, String>,
}

impl Subject {
    pub fn digest(&self) -> String {
        format!("jcs1-{}", hash::of_json(self))
    }

    /// What differs from an `earlier` subject, a line each.
    pub fn moved_since(&self, earlier: &Self) -> Vec<String> {
        let mut moved = Vec::new();
        let settings = |subject: &Self| {
            [
                ("database", subject.database.clone()),
                ("topology", subject.topology.clone().unwrap_or_default()),
                ("gate", subject.rules.gate.to_string()),
            ]
        };
        for ((name, was), (_, is)) in settings(earlier).into_iter().zip(settings(self)) {
            if was != is {
                moved.push(format!("the {name} was {was}, and is now {is}"));
            }
        }
        if self.last_revert != earlier.last_revert {
            moved.push("a migration was reverted".to_owned());
        }
        let applied = ["was applied", "was repaired", "is no longer applied"];
        moved.extend(changes(&earlier.applied, &self.applied, applied));
        moved.extend(self.pending_moved_since(earlier));
        let live = ["appeared on the server", "changed on the server", "is gone from the server"];
        moved.extend(changes(&earlier.live, &self.live, live));
        moved
    }

    fn pending_moved_since(&self, earlier: &Self) -> Vec<String> {
        let unapplied = |subject: &Self| -> BTreeMap<String, String> {
            let work = subject.pending.iter().filter(|work| {
                self.kind == PlanKind::Revert || !self.applied.contains_key(&work.id)
            });
            work.map(|work| (work.id.clone(), work.checksum.clone())).collect()
        };
        let verbs = ["is newly pending", "was edited", "is no longer pending"];
        let mut moved = changes(&unapplied(earlier), &unapplied(self), verbs);
        let finished: BTreeMap<_, _> =
            earlier.pending.iter().map(|w| (&w.id, &w.finished)).collect();
        for work in &self.pending {
            if finished.get(&work.id).is_some_and(|before| **before != work.finished) {
                moved.push(format!("{} ran part way", work.id));
            }
        }
        moved
    }
}

fn changes<K: Ord + fmt::Display>(
    old: &BTreeMap<K, String>,
    new: &BTreeMap<K, String>,
    [added, changed, removed]: [&str; 3],
) -> Vec<String> {
    let present = new.iter().filter_map(|(key, value)| match old.get(key) {
        None => Some(format!("{key} {added}")),
        Some(before) => (before != value).then(|| format!("{key} {changed}")),
    });
    let gone = old.keys().filter(|key| !new.contains_key(key));
    present.chain(gone.map(|key| format!("{key} {removed}"))).collect()
}

/// Checks the form of a digest that a user typed.
pub fn parse_digest(text: &str) -> Result<String> {
    let text = text.trim().to_lowercase();
    match text.strip_prefix(DIGEST_PREFIX) {
        Some(hex) if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Ok(text)
        }
        _ => Err(Error::new(format!("a plan digest is {DIGEST_PREFIX} and 64 hex digits"))),
    }
}
