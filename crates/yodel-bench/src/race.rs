//! Runs contenders in turn, so that a change in the machine's load meets them all.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use yodel_testkit::Run;

use crate::Bench;

/// A contender that takes longer runs once. At that distance noise does not matter.
const LONG: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Duration,
    /// Of the client's process, not of the server.
    pub peak_kib: u64,
}

/// How yodel's time should compare with a peer's.
#[derive(Clone, Copy)]
pub enum Goal {
    TimesFaster(f64),
    Within(f64),
}

pub struct Contender<'a> {
    name: &'static str,
    goal: Option<Goal>,
    attempt: Box<dyn FnMut() -> Sample + 'a>,
}

impl<'a> Contender<'a> {
    /// `attempt` sets one run up, times it, and checks that the work was done.
    pub fn new(name: &'static str, attempt: impl FnMut() -> Sample + 'a) -> Self {
        Self { name, goal: None, attempt: Box::new(attempt) }
    }

    pub fn goal(self, goal: Goal) -> Self {
        Self { goal: Some(goal), ..self }
    }
}

/// A contender's median time and highest memory.
pub struct Standing {
    pub name: &'static str,
    pub goal: Option<Goal>,
    pub typical: Sample,
}

impl Bench {
    /// yodel comes first, and the others are compared with it.
    pub fn race(&self, mut contenders: Vec<Contender>) -> Vec<Standing> {
        contenders
            .retain(|peer| !self.without.iter().any(|name| peer.name.eq_ignore_ascii_case(name)));
        let mut samples = vec![Vec::<Sample>::new(); contenders.len()];
        for _ in 0..self.runs {
            for (place, (contender, taken)) in contenders.iter_mut().zip(&mut samples).enumerate() {
                if place == 0 || taken.iter().all(|sample| sample.time < LONG) {
                    taken.push((contender.attempt)());
                }
            }
        }
        let standing = |(contender, mut taken): (Contender, Vec<Sample>)| {
            taken.sort_by_key(|sample| sample.time);
            let peak_kib = taken.iter().map(|sample| sample.peak_kib).max().unwrap_or_default();
            let typical = Sample { time: taken[taken.len() / 2].time, peak_kib };
            Standing { name: contender.name, goal: contender.goal, typical }
        };
        contenders.into_iter().zip(samples).map(standing).collect()
    }
}

/// Times a command, and hands its output to `check`.
///
/// GNU time starts it, because a child of this process would inherit this one's peak memory.
pub fn timed(command: &Command, check: impl FnOnce(Run) -> Run) -> Sample {
    let report = NamedTempFile::new().unwrap();
    let mut wrapped = Command::new("/usr/bin/time");
    wrapped.args(["--quiet", "--format=%M", "--output"]).arg(report.path());
    wrapped.arg(command.get_program()).args(command.get_args()).stdin(Stdio::null());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        wrapped.current_dir(folder);
    }
    let start = Instant::now();
    let output = wrapped.output().expect("`scripts/setup bench` installs GNU time");
    let time = start.elapsed();
    check(output.into());
    Sample { time, peak_kib: fs::read_to_string(report).unwrap().trim().parse().unwrap() }
}
