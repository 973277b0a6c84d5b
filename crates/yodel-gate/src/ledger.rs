//! Requests and approvals: a line each in the environment's log, in the order of their commits.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use yodel_core::{Error, Result};

use crate::branch::Branch;
pub use crate::branch::Published;
use crate::{PlanKind, Repository, Subject};

/// The newest format of an entry that this release reads, and the one it writes.
const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    version: u64,
    pub kind: EntryKind,
    /// `None` on a scripted approval of a digest whose plan yodel has not seen.
    pub plan: Option<PlanKind>,
    pub digest: String,
    pub by: String,
    /// For people. Order never depends on it.
    pub at: String,
    /// What was checked out.
    pub commit: Option<String>,
    /// Recorded with no question at a terminal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scripted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    /// A run stopped at the gate.
    Request,
    Approval,
}

/// What the ledger says of a plan.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Standing {
    Approved {
        approval: Entry,
    },
    NeverApproved,
    /// The newest approval is of another plan.
    Moved {
        approval: Entry,
        moved: Vec<String>,
    },
    /// This plan was approved, but a run has asked for another since.
    Superseded {
        approval: Entry,
        request: Entry,
    },
}

/// One environment's part of the ledger.
pub struct Ledger {
    branch: Branch,
    environment: String,
    /// Why the remote could not be read. The local branch then stands in.
    pub stale: Option<Error>,
}

impl Ledger {
    pub fn open(project: &Path, environment: &str) -> Result<Self> {
        let (branch, stale) = Branch::open(Repository::find(project)?)?;
        Ok(Self { branch, environment: environment.to_owned(), stale })
    }

    pub fn standing(&self, subject: &Subject) -> Result<Standing> {
        let (log, digest) = (self.log()?, subject.digest());
        let for_gate = |entry: &Entry| entry.plan.is_none_or(|kind| kind == subject.kind);
        // Only lines that can matter are parsed, so that a long ledger costs little.
        let mut approved = None;
        for (start, line) in lines_backwards(&log).filter(|(_, line)| line.contains(&digest)) {
            let entry = self.parse(line)?;
            if entry.kind == EntryKind::Approval && entry.digest == digest {
                approved = Some((start + line.len(), entry));
                break;
            }
        }
        if let Some((end, approval)) = approved {
            let mut requests = self.entries(&log[end..]).collect::<Result<Vec<_>>>()?;
            requests.retain(|e| e.kind == EntryKind::Request && for_gate(e) && e.digest != digest);
            return Ok(match self.superseding(&approval, requests) {
                Some(request) => Standing::Superseded { approval, request },
                None => Standing::Approved { approval },
            });
        }
        let newest =
            self.newest(&log, |entry| entry.kind == EntryKind::Approval && for_gate(entry))?;
        let Some(approval) = newest else { return Ok(Standing::NeverApproved) };
        let earlier = self.subject(&approval.digest)?;
        let moved = earlier.map(|earlier| subject.moved_since(&earlier)).unwrap_or_default();
        Ok(Standing::Moved { approval, moved })
    }

    /// The newest of the requests that came from the approval's commit or a later one. A job that
    /// is run again at an old commit must not undo the approval of a newer plan.
    fn superseding(&self, approval: &Entry, requests: Vec<Entry>) -> Option<Entry> {
        let commits: BTreeSet<_> =
            requests.iter().filter_map(|request| request.commit.as_deref()).collect();
        let descendants =
            approval.commit.as_ref().filter(|_| !commits.is_empty()).and_then(|approved| {
                let revisions: String =
                    commits.iter().map(|commit| format!("{commit}\n")).collect();
                let arguments = ["rev-list", "--ancestry-path", "--ignore-missing", "--stdin"];
                self.branch.repository.commit(approved)?;
                self.branch
                    .repository
                    .text_with(&arguments, &format!("^{approved}\n{revisions}"))
                    .ok()
            });
        requests.into_iter().find(|request| match (&approval.commit, &request.commit) {
            (Some(approved), Some(asked)) => {
                approved == asked || descendants.as_ref().is_some_and(|list| list.contains(asked))
            }
            _ => true,
        })
    }

    /// The plan that a request or an approval was for.
    pub fn subject(&self, digest: &str) -> Result<Option<Subject>> {
        let stored = self.branch.read(&self.subject_path(digest))?;
        let subject = stored.and_then(|json| serde_json::from_str::<Subject>(&json).ok());
        Ok(subject.filter(|subject| {
            subject.digest() == digest && subject.environment == self.environment
        }))
    }

    /// Records that a run waits for an approval of `subject`, unless it is the last entry already.
    pub fn request(&mut self, subject: &Subject, by: &str) -> Result<Option<Published>> {
        let entry = self.entry(EntryKind::Request, subject.digest(), Some(subject), by);
        let repeated = self.newest(&self.log()?, |_| true)?.is_some_and(|last| {
            (last.kind, &last.digest, &last.commit) == (entry.kind, &entry.digest, &entry.commit)
        });
        if repeated { Ok(None) } else { self.append(&entry, Some(subject)).map(Some) }
    }

    pub fn approve(
        &mut self,
        digest: &str,
        subject: Option<&Subject>,
        by: &str,
        scripted: bool,
    ) -> Result<(Entry, Published)> {
        let entry =
            Entry { scripted, ..self.entry(EntryKind::Approval, digest.to_owned(), subject, by) };
        let published = self.append(&entry, subject)?;
        Ok((entry, published))
    }

    fn entry(&self, kind: EntryKind, digest: String, subject: Option<&Subject>, by: &str) -> Entry {
        Entry {
            version: FORMAT_VERSION,
            kind,
            plan: subject.map(|subject| subject.kind),
            digest,
            by: by.to_owned(),
            at: jiff::Timestamp::now().strftime("%FT%T%.3fZ").to_string(),
            commit: self.branch.repository.commit("HEAD"),
            scripted: false,
        }
    }

    fn append(&mut self, entry: &Entry, subject: Option<&Subject>) -> Result<Published> {
        let verb = if entry.kind == EntryKind::Approval { "Approve" } else { "Ask to approve" };
        let message = format!("{verb} a plan for {}\n\n{}\n", self.environment, entry.digest);
        let file =
            subject.map(|subject| (self.subject_path(&entry.digest), to_json(subject) + "\n"));
        self.branch.append(&self.log_path(), &to_json(entry), file.as_slice(), &message)
    }

    fn newest(&self, log: &str, wanted: impl Fn(&Entry) -> bool) -> Result<Option<Entry>> {
        self.entries(log).find(|entry| entry.as_ref().map_or(true, &wanted)).transpose()
    }

    /// Newest first.
    fn entries(&self, log: &str) -> impl Iterator<Item = Result<Entry>> {
        lines_backwards(log).map(|(_, line)| self.parse(line))
    }

    fn parse(&self, line: &str) -> Result<Entry> {
        let path = self.log_path();
        let damaged = |cause| {
            Error::new(format!("{path} on yodel/lifecycle has a line that is no entry: {cause}"))
                .hint("revert the commit on that branch that added it")
        };
        let json: serde_json::Value = serde_json::from_str(line).map_err(damaged)?;
        if let Some(version) = json["version"].as_u64().filter(|version| *version > FORMAT_VERSION)
        {
            let message = format!(
                "{path} has an entry of format version {version}, and this yodel reads up to {FORMAT_VERSION}"
            );
            return Err(Error::refused(message).hint("upgrade yodel"));
        }
        serde_json::from_value(json).map_err(damaged)
    }

    fn log(&self) -> Result<String> {
        Ok(self.branch.read(&self.log_path())?.unwrap_or_default())
    }

    fn log_path(&self) -> String {
        format!("{}environments/{}.jsonl", self.branch.repository.prefix, self.environment)
    }

    fn subject_path(&self, digest: &str) -> String {
        let hex = digest.rsplit(':').next().unwrap_or_default();
        let (fan, rest) = hex.split_at_checked(2).unwrap_or_default();
        format!("{}plans/{fan}/{rest}.json", self.branch.repository.prefix)
    }
}

/// Each line that is not blank, with its offset.
fn lines_backwards(log: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = log.split_inclusive('\n').rev().scan(log.len(), |end, line| {
        *end -= line.len();
        Some((*end, line))
    });
    lines.filter(|(_, line)| !line.trim().is_empty())
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("ledger records are JSON")
}
