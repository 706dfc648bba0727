//! What a repair writes: the undo file, the reports, the script, and the result in words.

pub mod report;
pub mod script;
pub mod summary;
pub mod undo;

use std::path::PathBuf;

use crate::context::Context;

/// Today's folder for reports, and the time of day as ACE puts it in their names.
fn reports(cx: &Context) -> (PathBuf, String) {
    let now = jiff::ZonedDateTime::now();
    let directory = cx
        .out_dir
        .join("reports")
        .join(now.strftime("%Y-%m-%d").to_string());
    (directory, now.strftime("%H%M%S%.3f").to_string())
}
