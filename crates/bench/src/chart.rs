//! A run's times as an SVG bar chart.

use crate::report::Line;
use crate::work::Bench;

const WIDTH: f64 = 720.0;
/// The longest bar leaves room for its figure.
const LONGEST: f64 = 520.0;
const STEP: f64 = 17.0;
const COLOURS: [&str; 3] = ["#1f6feb", "#8c959f", "#bf8700"];

/// A group of bars for each line that has a target in B: ours, with the target marked, and the peers'.
pub fn svg(bench: &Bench, lines: &[Line]) -> String {
    let lines = Vec::from_iter(lines.iter().filter(|l| l.unit == "B" && l.target.is_some()));
    let times = |line: &Line| -> Vec<(usize, f64)> {
        let peers = line.peers.iter().map(|peer| peer.as_ref()?.as_ref().ok());
        let samples = std::iter::once(Some(&line.sample)).chain(peers).enumerate();
        samples
            .filter_map(|(tool, sample)| Some((tool, sample?.seconds)))
            .collect()
    };
    let target = |line: &Line| line.target.unwrap_or(0.0) * bench.baseline;
    let ends = lines
        .iter()
        .flat_map(|line| times(line).into_iter().map(|t| t.1).chain([target(line)]));
    let scale = LONGEST / ends.fold(0.0, f64::max);

    let text = |x: f64, y: f64, words: &str| format!(r#"<text x="{x:.0}" y="{y}">{words}</text>"#);
    let title = "Wall time; shorter is better. A black mark is the target.";
    let (mut shapes, mut y) = (vec![text(12.0, 22.0, title)], 28.0);
    for line in lines {
        y += STEP + 7.0;
        shapes.push(text(12.0, y, &line.label.replace('`', "")));
        for (tool, seconds) in times(line) {
            let (top, width, colour) = (y + 5.0, (seconds * scale).max(1.0), COLOURS[tool]);
            shapes.push(format!(
                r#"<rect x="12" y="{top}" width="{width:.1}" height="13" fill="{colour}"/>"#
            ));
            let mut end = width;
            if tool == 0 {
                let at = target(line) * scale;
                let x = 12.0 + at;
                shapes.push(format!(
                    r#"<rect x="{x:.1}" y="{top}" width="1.5" height="13"/>"#
                ));
                end = end.max(at);
            }
            let digits = if seconds < 1.0 { 2 } else { 1 };
            let figure = format!("{} {seconds:.digits$} s", bench.tools[tool].name());
            shapes.push(text(20.0 + end, top + 11.0, &figure));
            y += STEP;
        }
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"#,
        shapes.join("\n"),
        height = y + 14.0,
    )
}
