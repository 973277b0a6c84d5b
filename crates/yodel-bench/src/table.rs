//! The results as Markdown, a comparison at a time.

use std::{fs, thread};

use crate::Comparison;
use crate::race::{Goal, Standing};

pub fn print_head(runs: u32) {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name"));
    let model = model.unwrap_or("an unknown processor").trim_start_matches([' ', '\t', ':']);
    let cores = thread::available_parallelism().map_or(1, usize::from);
    println!("Medians of {runs} interleaved runs, on {cores} cores of {model}.\n");
    println!("| Work | Size | Tool | Time | Peak memory | yodel is | Goal |");
    println!("|---|--:|---|--:|--:|---|---|");
}

pub fn print_rows(comparison: &Comparison, size: usize, standings: &[Standing]) {
    let Some(yodel) = standings.first() else { return };
    for (place, Standing { name, goal, typical }) in standings.iter().enumerate() {
        let speedup = typical.time.div_duration_f64(yodel.typical.time);
        let [work, size, ratio] = match place {
            0 => [comparison.name.to_owned(), format!("{size} {}", comparison.unit), String::new()],
            _ if speedup >= 1.0 => [String::new(), String::new(), format!("{speedup:.1}x faster")],
            _ => [String::new(), String::new(), format!("{:.1}x slower", speedup.recip())],
        };
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let goal = goal.map_or(String::new(), |goal| match goal {
            Goal::TimesFaster(times) => format!("{times}x faster: {}", verdict(speedup >= times)),
            Goal::Within(times) => format!("within {times}x: {}", verdict(speedup * times >= 1.0)),
        });
        let (seconds, mib) = (typical.time.as_secs_f64(), typical.peak_kib.div_ceil(1024));
        println!("| {work} | {size} | {name} | {seconds:.3} s | {mib} MiB | {ratio} | {goal} |");
    }
}
