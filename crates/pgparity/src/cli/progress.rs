//! Progress bars on a terminal.

use std::io::IsTerminal;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::context::{Progress, Step, Unit};
use crate::text;

/// The time between frames. A job that ends sooner shows none.
const FRAME: Duration = Duration::from_millis(120);

static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Does the work, and draws its steps meanwhile if someone is watching.
pub fn shown<T>(progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        let (_working, ended) = mpsc::channel();
        scope.spawn(move || draw(progress, &ended));
        work()
    })
}

/// Takes the bars off the screen while something else is written.
pub fn suspended(write: impl FnOnce()) {
    match BARS.get() {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

fn draw(progress: &Progress, ended: &Receiver<()>) {
    let mut bars: Vec<(Weak<Step>, ProgressBar)> = Vec::new();
    while ended.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout) {
        bars.retain(|(step, _)| step.strong_count() > 0);
        for step in progress.steps() {
            let handle = Arc::downgrade(&step);
            let known = bars.iter().position(|(other, _)| other.ptr_eq(&handle));
            let at = known.unwrap_or_else(|| {
                bars.push((handle, new_bar(&step)));
                bars.len() - 1
            });
            bars[at].1.set_message(amount(&step));
            bars[at].1.set_position(step.done().min(step.total));
        }
    }
}

fn new_bar(step: &Step) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:24}] {wide_msg}");
    let bar = ProgressBar::new(step.total.max(1)).with_finish(ProgressFinish::AndClear);
    let bar = BARS.get_or_init(MultiProgress::new).add(bar);
    bar.set_style(style.expect("the template is valid").progress_chars("=> "));
    bar.set_prefix(text::printable(&step.label).into_owned());
    bar
}

fn amount(step: &Step) -> String {
    let left = step.total.saturating_sub(step.done());
    match step.unit {
        Unit::Rows if left == 0 => format!("{} read", text::plural(step.done(), "row")),
        Unit::Rows => format!("about {} left", text::plural(left, "row")),
        Unit::WalBytes => format!("{} of WAL left", text::bytes(left)),
        Unit::Tables => format!("{} left", text::plural(left, "table")),
    }
}
