//! An answer that is not a success, in ACE's form.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::error::Error;

pub type Answer<T = Response> = Result<T, Failure>;

#[derive(Debug, serde::Serialize, utoipa::ToSchema)]
pub struct Failure {
    #[serde(skip)]
    status: StatusCode,
    /// The cause.
    error: String,
    /// The remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self::of(status, Error::input(message))
    }

    pub fn of(status: StatusCode, error: Error) -> Self {
        Self {
            status,
            error: error.message,
            help: error.help,
        }
    }

    pub fn bad_request(error: Error) -> Self {
        Self::of(StatusCode::BAD_REQUEST, error)
    }

    /// The service cannot do its own part, such as keeping the history.
    pub fn unavailable(error: Error) -> Self {
        log::error!("{error}");
        Self::of(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if self.status == StatusCode::TOO_MANY_REQUESTS {
            (response.headers_mut()).insert(header::RETRY_AFTER, HeaderValue::from_static("5"));
        }
        response
    }
}

/// Runs the engine's blocking code without holding up other requests.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Answer<T> + Send + 'static,
) -> Answer<T> {
    let bug = |_| {
        Failure::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "pgparity met a bug of its own",
        )
    };
    tokio::task::spawn_blocking(work).await.map_err(bug)?
}
