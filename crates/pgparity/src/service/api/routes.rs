//! The paths, and what every request passes through.

use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::json;

use super::failure::{Answer, Failure, blocking};
use super::tls::Chain;
use super::{PATIENCE, submit, tasks};
use crate::service::kind::{KINDS, Kind};
use crate::service::{Service, Viewer, page};

const MAX_BODY_BYTES: usize = 64 << 10;

pub type Shared = State<Arc<Service>>;

/// The kinds of job that have a route. A listener never ends, so it belongs in the schedule.
pub fn kinds() -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().filter(|kind| !kind.listens())
}

pub fn api(service: Arc<Service>) -> Router {
    let no_id = async || Failure::new(StatusCode::BAD_REQUEST, "the task's id is missing");
    let mut router = monitoring()
        .route("/api/v1/openapi.json", get(async || Json(super::openapi())))
        .route("/api/v1/tasks", get(tasks::list))
        .route("/api/v1/tasks/", get(no_id))
        .route("/api/v1/tasks/{id}", get(tasks::show))
        .route("/api/v1/tasks/{id}/cancel", post(tasks::cancel))
        .route("/api/v1/tasks/{id}/files/{name}", get(tasks::download));
    for kind in kinds() {
        let handler = post(submit::submit).layer(Extension(kind));
        router = router.route(&format!("/api/v1/{}", kind.route()), handler);
    }
    complete(router, &service)
        .layer(middleware::from_fn_with_state(service, authenticate))
        .layer(middleware::from_fn(receive))
}

pub fn monitor(service: Arc<Service>) -> Router {
    complete(monitoring(), &service)
}

fn monitoring() -> Router<Arc<Service>> {
    Router::new()
        .route("/", get(status))
        .route("/metrics", get(metrics))
        .route("/api/v1/health", get(health))
}

fn complete(router: Router<Arc<Service>>, service: &Arc<Service>) -> Router {
    router
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "method not allowed")
        })
        .layer(middleware::map_response(protect))
        .with_state(service.clone())
}

/// Takes in the whole body before anything can answer. To answer a client that is still sending
/// ends its connection, and it may never see why; so even a modest excess is read.
async fn receive(request: Request, next: Next) -> Answer {
    let too_large = || {
        Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the body is larger than 64 KiB",
        )
    };
    let ((head, body), readable) = (request.into_parts(), 32 * MAX_BODY_BYTES);
    if body.size_hint().lower() > readable as u64 {
        return Err(too_large());
    }
    let bytes = (tokio::time::timeout(PATIENCE, axum::body::to_bytes(body, readable)).await)
        .map_err(|_| {
            Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive in time",
            )
        })?;
    let bytes = (bytes.ok().filter(|bytes| bytes.len() <= MAX_BODY_BYTES)).ok_or_else(too_large)?;
    Ok(next.run(Request::from_parts(head, bytes.into())).await)
}

/// Checks the certificate at each request, since a connection can outlive its right to be there.
async fn authenticate(
    State(service): Shared,
    Extension(chain): Extension<Chain>,
    mut request: Request,
    next: Next,
) -> Answer {
    let current = service.current();
    let server = &current.settings.server;
    let name = (current.tls.as_ref().ok_or("the API is off".to_owned()))
        .and_then(|tls| tls.caller(&chain, server))
        .inspect_err(|why| log::warn!("refused a request: {why}"))
        .map_err(|why| Failure::new(StatusCode::UNAUTHORIZED, why))?;
    // A browser presents its certificate on behalf of any site's form.
    if request.method() == Method::POST && request.headers().contains_key(header::ORIGIN) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "a web page cannot start or cancel a task",
        ));
    }
    let operator = server.operator_common_names.contains(&name);
    request
        .extensions_mut()
        .insert(Viewer::Caller { name, operator });
    Ok(next.run(request).await)
}

async fn protect(mut response: Response) -> Response {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
        ),
    ];
    for (name, value) in headers {
        (response.headers_mut().entry(name)).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn status(
    State(service): Shared,
    Extension(viewer): Extension<Viewer>,
) -> Answer<Html<String>> {
    blocking(move || {
        page::render(&service, &viewer)
            .map(Html)
            .map_err(Failure::unavailable)
    })
    .await
}

async fn metrics(State(service): Shared, Extension(viewer): Extension<Viewer>) -> Answer {
    let text = blocking(move || service.metrics(&viewer).map_err(Failure::unavailable)).await?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    )
        .into_response())
}

async fn health(State(service): Shared) -> Answer {
    blocking(move || service.history.probe().map_err(Failure::unavailable)).await?;
    Ok(Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")})).into_response())
}
