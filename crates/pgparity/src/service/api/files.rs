//! Keeping the files that a request names inside the service's directory.

use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use serde_json::Value;

use super::failure::{Answer, Failure};
use crate::error::Error;
use crate::service::history::Task;
use crate::service::{Service, Viewer};

/// The real path of a file that the viewer may read. One answer serves for a file that is
/// missing, outside or another caller's, so that it tells nothing about any of them.
pub fn confine(service: &Service, viewer: &Viewer, field: &str, value: &Value) -> Answer<Value> {
    let root = &service.current().files;
    let real = value
        .as_str()
        .and_then(|path| root.join(path).canonicalize().ok());
    let real = real.filter(|path| path.starts_with(root) && path.is_file());
    let allowed = match real.as_deref().and_then(|path| task_of(path, root)) {
        Some(id) => (service.history.task(id).map_err(Failure::unavailable)?)
            .is_some_and(|task| viewer.sees(&task.origin)),
        None => true,
    };
    match real.as_deref().and_then(Path::to_str) {
        Some(path) if allowed => Ok(path.into()),
        _ => Err(Failure::of(
            StatusCode::BAD_REQUEST,
            Error::input(format!(
                "{field} is not a file of yours in the service's directory"
            ))
            .help("give a path from one of your tasks, or one under server.files_directory"),
        )),
    }
}

/// The id of the task whose directory a path is in.
fn task_of<'a>(path: &'a Path, root: &Path) -> Option<&'a str> {
    path.strip_prefix(root.join("tasks"))
        .ok()?
        .iter()
        .next()?
        .to_str()
}

/// A task's file, by the last part of its path.
pub fn named<'a>(task: &'a Task, name: &str) -> Option<&'a PathBuf> {
    task.files
        .iter()
        .find(|path| path.file_name().is_some_and(|own| own == name))
}
