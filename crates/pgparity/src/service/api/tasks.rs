//! Reading and cancelling tasks, and downloading their files.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path as FilePath;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use utoipa::ToSchema;

use super::failure::{Answer, Failure, blocking};
use super::files;
use super::routes::Shared;
use crate::context::Unit;
use crate::service::history::{self, Status, Task};
use crate::service::{Service, Viewer};

/// A report's own scripts run, but as a stranger to the API, and with nowhere to send its rows.
const REPORT_POLICY: &str = "sandbox allow-scripts allow-downloads; default-src 'none'; \
                             script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

#[derive(Serialize, ToSchema)]
pub struct TaskView {
    #[serde(flatten)]
    task: Task,
    /// What a running task is working on.
    progress: Vec<StepView>,
    /// The path from which each of its files can be downloaded, by name.
    downloads: BTreeMap<String, String>,
}

#[derive(Serialize, ToSchema)]
struct StepView {
    label: String,
    /// `rows`, `wal_bytes` or `tables`.
    #[schema(value_type = String)]
    unit: Unit,
    done: u64,
    /// An estimate.
    total: u64,
}

#[derive(Serialize, ToSchema)]
pub struct TaskList {
    /// Newest first.
    tasks: Vec<TaskView>,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only the tasks of this job.
    job: Option<String>,
    /// Only the tasks with this status.
    status: Option<Status>,
    /// Only the tasks older than the one with this id, to get the next page.
    before: Option<String>,
    /// How many to list: 50 unless given, and never more than 1,000.
    limit: Option<u32>,
}

pub async fn list(
    State(service): Shared,
    Extension(viewer): Extension<Viewer>,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Answer<Json<TaskList>> {
    let Query(filter) = filter.map_err(|e| Failure::new(StatusCode::BAD_REQUEST, e.body_text()))?;
    let query = history::Query {
        origins: viewer.origins(),
        job: filter.job,
        status: filter.status,
        before: filter.before,
        limit: filter.limit.unwrap_or(50).min(1000),
    };
    blocking(move || {
        let tasks = service
            .history
            .tasks(&query)
            .map_err(Failure::unavailable)?;
        let tasks = tasks.into_iter().map(|task| view(&service, task)).collect();
        Ok(Json(TaskList { tasks }))
    })
    .await
}

pub async fn show(
    State(service): Shared,
    Extension(viewer): Extension<Viewer>,
    id: Result<Path<String>, PathRejection>,
) -> Answer {
    let mut task = find(&service, viewer, id.map_err(missing)?.0).await?;
    let report = match task
        .task_context
        .get("repair_report_file")
        .and_then(|path| path.as_str())
    {
        Some(path) => tokio::fs::File::open(path).await.ok(),
        None => None,
    };
    let Some(report) = report else {
        return Ok(Json(view(&service, task)).into_response());
    };
    // The report holds rows, so the history does not; and it can be large, so it is streamed.
    let gap = json!(uuid::Uuid::new_v4().to_string());
    task.task_context
        .insert("repair_report".into(), gap.clone());
    let text = json!(view(&service, task)).to_string();
    let (before, after) = text
        .split_once(&gap.to_string())
        .expect("it was just inserted");
    let whole = Cursor::new(before.to_owned())
        .chain(report)
        .chain(Cursor::new(after.to_owned()));
    let body = Body::from_stream(ReaderStream::new(whole));
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

pub async fn cancel(
    State(service): Shared,
    Extension(viewer): Extension<Viewer>,
    id: Result<Path<String>, PathRejection>,
) -> Answer<(StatusCode, Json<TaskView>)> {
    let task = find(&service, viewer, id.map_err(missing)?.0).await?;
    match task.verdict.is_none() && service.queue.cancel(&task.task_id) {
        true => Ok((StatusCode::ACCEPTED, Json(view(&service, task)))),
        false => Err(Failure::new(
            StatusCode::CONFLICT,
            "the task has ended, or another process runs it",
        )),
    }
}

pub async fn download(
    State(service): Shared,
    Extension(viewer): Extension<Viewer>,
    path: Result<Path<(String, String)>, PathRejection>,
) -> Answer {
    let Path((id, name)) = path.map_err(missing)?;
    let task = find(&service, viewer, id).await?;
    let no_file = || Failure::new(StatusCode::NOT_FOUND, "the task has no such file");
    let path = files::named(&task, &name).ok_or_else(no_file)?;
    let file = tokio::fs::File::open(path).await.map_err(|_| no_file())?;
    let headers = [
        (header::CONTENT_TYPE, media_type(path)),
        (header::CONTENT_SECURITY_POLICY, REPORT_POLICY),
    ];
    Ok((
        headers,
        Body::from_stream(ReaderStream::with_capacity(file, 64 << 10)),
    )
        .into_response())
}

/// The name of each of a task's files, and the path to download it from.
pub fn links(task: &Task) -> Vec<(String, String)> {
    let names = task
        .files
        .iter()
        .filter_map(|path| path.file_name()?.to_str());
    let link = |name: &str| {
        let escaped = askama::filters::urlencode_strict(name).map(|text| text.to_string());
        let path = format!(
            "/api/v1/tasks/{}/files/{}",
            task.task_id,
            escaped.unwrap_or_default()
        );
        (name.to_owned(), path)
    };
    names.map(link).collect()
}

/// Another caller's task is answered for like one that does not exist.
async fn find(service: &Arc<Service>, viewer: Viewer, id: String) -> Answer<Task> {
    let service = service.clone();
    let task = blocking(move || service.history.task(&id).map_err(Failure::unavailable)).await?;
    task.filter(|task| viewer.sees(&task.origin))
        .ok_or_else(|| missing(()))
}

fn missing<T>(_: T) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, "there is no such task")
}

fn view(service: &Service, task: Task) -> TaskView {
    let steps = service
        .queue
        .progress(&task.task_id)
        .unwrap_or_default()
        .steps();
    let steps = steps.iter().map(|step| StepView {
        label: step.label.clone(),
        unit: step.unit,
        done: step.done(),
        total: step.total,
    });
    TaskView {
        progress: steps.collect(),
        downloads: links(&task).into_iter().collect(),
        task,
    }
}

fn media_type(path: &FilePath) -> &'static str {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("json") => "application/json",
        Some("html") => "text/html; charset=utf-8",
        _ => "text/plain; charset=utf-8",
    }
}
