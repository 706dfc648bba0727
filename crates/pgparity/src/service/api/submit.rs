//! Accepting a job from a caller.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Map, Value};

use super::failure::{Answer, Failure, blocking};
use super::files;
use super::routes::Shared;
use crate::error::Error;
use crate::service::fields::Fields;
use crate::service::history::{Origin, Status};
use crate::service::kind::Kind;
use crate::service::run::Run;
use crate::service::{Service, Viewer, caller};

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Accepted {
    task_id: String,
    status: Status,
    /// The fields of the request that mean nothing to this job, if there were any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ignored_fields: Vec<String>,
}

pub async fn submit(
    State(service): Shared,
    Extension(kind): Extension<&'static Kind>,
    Extension(viewer): Extension<Viewer>,
    body: Bytes,
) -> Answer<(StatusCode, Json<Accepted>)> {
    let body = read(&body)?;
    let accepted = blocking(move || accept(&service, kind, &viewer, body)).await?;
    Ok((StatusCode::ACCEPTED, Json(accepted)))
}

/// The body's fields, whatever type the client says that it has, as in ACE.
fn read(bytes: &[u8]) -> Answer<Map<String, Value>> {
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes) {
        [] => Ok(Map::new()),
        json => serde_json::from_slice(json).map_err(|e| {
            Failure::new(
                StatusCode::BAD_REQUEST,
                format!("the body is not a JSON object: {e}"),
            )
        }),
    }
}

fn accept(
    service: &Arc<Service>,
    kind: &'static Kind,
    viewer: &Viewer,
    body: Map<String, Value>,
) -> Answer<Accepted> {
    let Viewer::Caller { name: caller, .. } = viewer else {
        unreachable!("the monitoring port has no routes for jobs");
    };
    let mut fields = Fields::read(kind, body).map_err(Failure::bad_request)?;
    if fields.take("node").is_some() {
        let error = Error::input("a request cannot give connection strings in node");
        return Err(Failure::bad_request(error.help(
            "name a cluster of the service, and pick from it with nodes",
        )));
    }
    for (field, value) in fields.paths() {
        *value = files::confine(service, viewer, field, value)?;
    }
    let (sql, ignored_fields) = (fields.sql(), std::mem::take(&mut fields.unknown));
    let qualifiers = fields.qualifiers();
    let job = fields.into_job().map_err(Failure::bad_request)?;
    let mut run = service.prepare(kind, job, Origin::Api(caller.clone()));
    let server = &run.cx.settings.server;
    run.job.task().operands().0.log_in_as_caller = server.log_in_as_caller;
    if kind.compares() && !qualifiers.is_empty() {
        // Its verdict must not pass for that of the plain diff, in metrics and alerts.
        run.task.job += &format!(" with {}", qualifiers.join(", "));
    }
    let capacity = (server.max_concurrent_jobs.get()).saturating_add(server.max_queued_jobs);
    let ticket = (service.queue.join(&run.task.task_id, &run.cx, capacity)).ok_or_else(|| {
        let full = Error::input("the queue of jobs is full").help("try again later");
        Failure::of(StatusCode::TOO_MANY_REQUESTS, full)
    })?;
    if service.stop.is_cancelled() {
        return Err(Failure::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the service is stopping",
        ));
    }
    check(&mut run, sql)?;
    service.save(&run).map_err(Failure::unavailable)?;
    let task_id = run.task.task_id.clone();
    log::info!("{}: accepted from {caller} as task {task_id}", run.task.job);
    service.launch(run, ticket, ());
    Ok(Accepted {
        task_id,
        status: Status::Queued,
        ignored_fields,
    })
}

/// Refuses a job that is wrong in itself, or whose SQL the caller's role could escape through.
fn check(run: &mut Run, sql: Option<&str>) -> Answer<()> {
    let job = run.job.task();
    job.validate(&run.cx).map_err(Failure::bad_request)?;
    let target = job.operands().0;
    target.nodes(&run.cx).map_err(Failure::bad_request)?;
    let logged_in = sql.map_or(Ok(()), |field| caller::log_in(target, field, &run.cx));
    logged_in.map_err(|refusal| Failure::of(StatusCode::FORBIDDEN, refusal))
}
