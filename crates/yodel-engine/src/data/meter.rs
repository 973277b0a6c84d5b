//! A phase's rate and the time that it has left.

use std::time::{Duration, Instant};

use yodel_core::Progress;
use yodel_core::data::Receipts;

const REPORT_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Meter {
    pub phase: &'static str,
    started: Instant,
    reported: Instant,
    /// What earlier runs had done, which must not count towards this one's rate.
    rows_before: u64,
    share_before: f64,
}

impl Meter {
    pub fn start(phase: &'static str, receipts: &Receipts) -> Self {
        let (before, now) = (receipts.next(phase), Instant::now());
        let share_before = before.share.unwrap_or(0.0);
        Self { phase, started: now, reported: now, rows_before: before.rows, share_before }
    }

    /// What there is to say after a batch.
    pub fn read(&mut self, receipts: &Receipts) -> Option<Progress> {
        let (phase, receipt) = (self.phase, receipts.newest_of(self.phase)?);
        let elapsed = self.started.elapsed();
        if receipt.ends_phase {
            let rows = (receipt.rows > 0).then(|| format!("{} rows, ", receipt.rows));
            return Some(Progress::Note(format!(
                "{phase}: {}done in {elapsed:.1?}",
                rows.unwrap_or_default()
            )));
        }
        if self.reported.elapsed() < REPORT_EVERY {
            return None;
        }
        self.reported = Instant::now();
        let seconds = elapsed.as_secs_f64();
        let left = receipt.share.and_then(|share| {
            Duration::try_from_secs_f64(seconds * (1.0 - share) / (share - self.share_before)).ok()
        });
        let rows_per_second = receipt.rows.saturating_sub(self.rows_before) as f64 / seconds;
        let (rows, share) = (receipt.rows, receipt.share);
        Some(Progress::Moving { elapsed, phase, rows, rows_per_second, share, left })
    }
}
