//! The Markdown table, printed a line at a time.

use crate::measure::Sample;
use crate::work::Bench;

#[derive(Debug, Default)]
pub struct Line {
    pub label: String,
    pub sample: Sample,
    pub ratio: f64,
    /// What the ratio is to, such as `B`.
    pub unit: &'static str,
    pub target: Option<f64>,
    pub goal: Option<f64>,
    pub memory_limit_mb: Option<u64>,
    /// One for each peer; `None` where it cannot do this work.
    pub peers: Vec<Option<anyhow::Result<Sample>>>,
}

pub fn heading(bench: &Bench) {
    let version = bench
        .lab
        .database("postgres")
        .session(0)
        .value("show server_version");
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!(
        "\n### {}{}: {} rows, PostgreSQL {version}, {cores} cores, median of {}\n",
        bench.table.shape.name(),
        if bench.table.reordered {
            ", reordered"
        } else {
            ""
        },
        bench.table.rows,
        bench.args.repeats
    );
    println!("B = {:.3} s", bench.baseline);
    if !bench.table.is_reference() {
        println!("\nTargets are 1.5 times those of the reference table.");
    }
    let peers = &bench.tools[1..];
    let names: String = peers
        .iter()
        .map(|peer| format!(" {} |", peer.name()))
        .collect();
    println!("\n| Work | Time | Ratio | Target | Goal | Peak memory |{names}");
    println!("|{}", "---|".repeat(6 + peers.len()));
}

pub fn line(bench: &Bench, line: &Line) {
    let Line {
        label,
        sample,
        ratio,
        unit,
        ..
    } = line;
    let bound = |limit: Option<f64>| {
        limit.map_or(String::new(), |limit| {
            format!("{limit:.3} {}", mark(*ratio <= limit))
        })
    };
    let mut memory = megabytes(sample);
    if let Some(limit) = line.memory_limit_mb {
        memory += &format!(
            " of {limit} {}",
            mark(sample.peak_bytes <= limit * 1_000_000)
        );
    }
    let peer = |index: usize| match line.peers.get(index).and_then(Option::as_ref) {
        None => " |".into(),
        Some(Err(_)) => " failed |".into(),
        Some(Ok(theirs)) => {
            let times = theirs.seconds / sample.seconds;
            format!(
                " {:.2} s ({times:.1}×), {} |",
                theirs.seconds,
                megabytes(theirs)
            )
        }
    };
    println!(
        "| {label} | {:.3} s | {ratio:.3} {unit} | {} | {} | {memory} |{}",
        sample.seconds,
        bound(line.target),
        bound(line.goal),
        String::from_iter((0..bench.tools.len() - 1).map(peer))
    );
}

fn mark(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

fn megabytes(sample: &Sample) -> String {
    match sample.peak_bytes {
        0 => String::new(),
        bytes => format!("{:.0} MB", bytes as f64 / 1e6),
    }
}
