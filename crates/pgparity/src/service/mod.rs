//! Running unattended: the scheduler, the REST API, task history, metrics and alerts. Nothing
//! here knows what a job does.

mod api;
mod caller;
mod configuration;
pub mod fields;
pub mod history;
pub mod kind;
mod metrics;
pub mod once;
mod page;
mod queue;
mod run;
pub mod schedule;
mod scheduler;
mod slots;
mod viewer;
mod webhook;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub use api::openapi;
use configuration::Configuration;
use history::{History, Origin, Standing};
use schedule::Scheduled;
use scheduler::Event;
use viewer::Viewer;

use crate::error::{Error, Kind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Component {
    All,
    Scheduler,
    Api,
}

/// What the command line asked of the service.
pub struct Start {
    pub component: Component,
    /// The settings file, which SIGHUP reads again.
    pub config: Option<PathBuf>,
    /// The one job of `--schedule`, which takes the place of those in the settings.
    pub repeat: Option<Scheduled>,
    pub out_dir: Option<PathBuf>,
    pub metrics_file: Option<PathBuf>,
}

struct Service {
    start: Start,
    current: Mutex<Arc<Configuration>>,
    history: History,
    queue: Arc<queue::Queue>,
    slots: Mutex<Vec<slots::Slot>>,
    webhook: webhook::Outbox,
    stop: pq::Cancel,
}

/// Runs until `stop` is cancelled, and then until every task has been cancelled and recorded.
pub fn serve(start: Start, stop: pq::Cancel) -> Result<()> {
    let (sender, events) = mpsc::channel();
    forward_signals(sender.clone())?;
    let configuration = Configuration::load(&start)?;
    if configuration.schedule.is_empty() && configuration.tls.is_none() {
        return Err(Error::input("there is nothing to run").help(
            "enable a job in schedule_config, or give the API server.tls_cert_file, \
             server.tls_key_file and cert_auth.ca_cert_file",
        ));
    }
    let (webhook, outbox) = webhook::Outbox::new();
    let service = Arc::new(Service {
        start,
        history: History::open(&configuration.settings)?,
        current: Mutex::new(Arc::new(configuration)),
        queue: Arc::default(),
        slots: Mutex::default(),
        webhook,
        stop,
    });
    let servers = api::listen(&service)?;
    for job in &service.current().schedule {
        log::info!("job {} runs {}", job.name, job.when);
    }
    let (alerting, polling) = (service.clone(), service.clone());
    std::thread::spawn(move || webhook::deliver(&alerting, &outbox));
    std::thread::spawn(move || slots::poll(&polling));
    if service.start.repeat.is_none() {
        let sweeping = service.clone();
        std::thread::spawn(move || sweeping.sweep_hourly());
    }
    scheduler::run(&service, &sender, &events);
    log::info!("stopping");
    service.stop.cancel();
    service.queue.drain();
    servers.shutdown_background();
    service.history.close();
    Ok(())
}

fn forward_signals(events: mpsc::Sender<Event>) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])
        .map_err(|e| Error::new(Kind::Io, format!("cannot handle signals: {e}")))?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            _ = events.send(if signal == SIGHUP {
                Event::Reload
            } else {
                Event::Stop
            });
        }
    });
    Ok(())
}

impl Service {
    fn current(&self) -> Arc<Configuration> {
        locked(&self.current).clone()
    }

    fn reload(&self) -> Result<()> {
        let (old, new) = (self.current(), Configuration::load(&self.start)?);
        if new.needs_a_restart_after(&old) {
            // The rest can revoke a certificate, and so must not wait.
            log::warn!(
                "a new address, port or task history, or turning the API on, needs a restart"
            );
        }
        *locked(&self.current) = Arc::new(new);
        Ok(())
    }

    fn sweep_hourly(&self) -> Result<()> {
        loop {
            let cx = self.context();
            complain(self.history.sweep(&cx.settings.history));
            cx.sleep(std::time::Duration::from_secs(3600))?;
        }
    }

    /// The standings that someone may see, without those of jobs that are no longer scheduled.
    fn standings(&self, viewer: &Viewer) -> Result<Vec<Standing>> {
        let (current, mut standings) = (self.current(), self.history.standings()?);
        standings.retain(|standing| match standing.origin {
            Origin::Command => false,
            Origin::Schedule => current.schedule.iter().any(|job| job.name == standing.job),
            Origin::Api(_) => current.tls.is_some(),
        });
        standings.retain(|standing| viewer.sees(&standing.origin));
        Ok(standings)
    }

    fn metrics(&self, viewer: &Viewer) -> Result<String> {
        let slots = match viewer.sees(&Origin::Schedule) {
            true => locked(&self.slots).clone(),
            false => Vec::new(),
        };
        Ok(metrics::render(
            &self.standings(viewer)?,
            &slots,
            Some(self.queue.places()),
        ))
    }
}

/// Logs a fault that must not stop the work around it.
fn complain(result: Result<()>) {
    if let Err(error) = result {
        log::error!("{error}");
    }
}

/// Locks a mutex. A job's panic must not stop the service, and leaves none of these half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[allow(
    deprecated,
    reason = "ring lacks only post-quantum key exchange, and builds quickly"
)]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
