//! The REST API and the monitoring port: the only async code.

mod failure;
mod files;
mod first_version;
mod openapi;
mod routes;
mod submit;
mod tasks;
mod tls;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

pub use openapi::openapi;
pub(super) use tasks::links;
pub(super) use tls::Tls;

use super::{Service, Viewer};
use crate::error::{Error, Kind, Result};

/// Connections that each port serves at once. Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 256;

/// The time allowed for a handshake, for a request's head, and for its body.
const PATIENCE: Duration = Duration::from_secs(30);

/// Binds the ports that the settings ask for, and serves them for as long as the runtime lives.
pub(super) fn listen(service: &Arc<Service>) -> Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .map_err(|e| Error::new(Kind::Io, format!("cannot start the server: {e}")))?;
    let _inside = runtime.enter();
    let current = service.current();
    let server = &current.settings.server;
    if let Some(port) = server.monitor_port {
        let listener = bind(
            &server.listen_address,
            port,
            "metrics and status are at http",
        )?;
        let router = routes::monitor(service.clone()).layer(Extension(Viewer::Monitor));
        runtime.spawn(accept(listener, move |stream| {
            converse(stream, router.clone())
        }));
    }
    if current.tls.is_some() {
        let listener = bind(
            &server.listen_address,
            server.listen_port,
            "the API listens at https",
        )?;
        let (router, service) = (routes::api(service.clone()), service.clone());
        runtime.spawn(accept(listener, move |stream| {
            secure(stream, service.clone(), router.clone())
        }));
    }
    Ok(runtime)
}

fn bind(address: &str, port: u16, announcement: &str) -> Result<tokio::net::TcpListener> {
    let bound = TcpListener::bind((address, port)).and_then(|listener| {
        log::info!("{announcement}://{}", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        tokio::net::TcpListener::from_std(listener)
    });
    bound.map_err(|e| {
        Error::new(
            Kind::Io,
            format!("cannot listen on {address} port {port}: {e}"),
        )
        .help("set server.listen_address, listen_port and monitor_port")
    })
}

async fn accept<F>(listener: tokio::net::TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                _ = stream.set_nodelay(true);
                let served = serve(stream);
                tokio::spawn(async move { (served.await, place) });
            }
            // Such as running out of file handles, which takes time to pass.
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

async fn secure(stream: TcpStream, service: Arc<Service>, router: Router) {
    let Some(acceptor) = service.current().tls.as_ref().map(Tls::acceptor) else {
        return;
    };
    match tokio::time::timeout(PATIENCE, acceptor.accept(stream)).await {
        Ok(Ok(stream)) => {
            let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
            let chain = tls::Chain(chain.into());
            converse(stream, router.layer(Extension(chain))).await;
        }
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
            log::warn!("refused a TLS handshake: {error}");
        }
        _ => {}
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let served = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    if let Err(error) = served.await {
        log::debug!("a connection ended: {error}");
    }
}
