//! Running unattended: the scheduler, the REST API, task history, metrics and alerts. Nothing
//! here knows what a job does.

mod api;
mod caller;
pub mod fields;
pub mod history;
pub mod kind;
mod metrics;
mod page;
mod queue;
pub mod run;
pub mod schedule;
mod scheduler;
mod slots;
mod webhook;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub use api::openapi;
use history::{History, Origin, Standing};
use schedule::Scheduled;
use scheduler::Event;

use crate::config::Settings;
use crate::context::{Context, Progress};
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

/// All that a reload replaces, at once or not at all.
struct Configuration {
    settings: Arc<Settings>,
    /// The files directory, with no link in its path.
    files: PathBuf,
    schedule: Vec<Scheduled>,
    /// `None` where the API is not served.
    tls: Option<api::Tls>,
}

/// Who is looking, which decides whose tasks they see.
#[derive(Clone, Debug)]
enum Viewer {
    Caller {
        name: String,
        operator: bool,
    },
    /// Whoever reaches the monitoring port. They are shown no file.
    Monitor,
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

impl Configuration {
    fn load(start: &Start) -> Result<Self> {
        let settings = Arc::new(Settings::load(start.config.as_deref())?);
        webhook::check(&settings.webhook)?;
        let files = match (&start.out_dir, &start.repeat) {
            (Some(directory), _) => directory.clone(),
            (None, Some(_)) => ".".into(),
            (None, None) => settings.files_directory()?,
        };
        let files = history::private_directory(&files)
            .and_then(|()| files.canonicalize())
            .map_err(|e| Error::io("write to", &files, e))?;
        let cx = Context {
            settings: settings.clone(),
            cancel: pq::Cancel::default(),
            progress: Progress::default(),
            out_dir: files.clone(),
            role: None,
        };
        let schedule = match (&start.repeat, start.component) {
            (Some(job), _) => vec![job.clone().checked(&cx)?],
            (None, Component::Api) => Vec::new(),
            (None, _) => schedule::from_settings(&cx)?,
        };
        let tls = match start.component {
            Component::Scheduler => None,
            Component::All if !api::Tls::is_configured(&settings) => {
                log::info!("the API is off, since its certificates are not all set");
                None
            }
            _ => Some(api::Tls::load(&settings)?),
        };
        Ok(Self {
            settings,
            files,
            schedule,
            tls,
        })
    }
}

impl Service {
    fn current(&self) -> Arc<Configuration> {
        locked(&self.current).clone()
    }

    fn reload(&self) -> Result<()> {
        let (old, new) = (self.current(), Configuration::load(&self.start)?);
        let fixed = |configuration: &Configuration| {
            let server = &configuration.settings.server;
            let ports = (
                server.listen_port,
                server.monitor_port,
                configuration.tls.is_some(),
            );
            (
                server.listen_address.clone(),
                ports,
                server.taskstore_path.clone(),
            )
        };
        if fixed(&old) != fixed(&new) {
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

impl Viewer {
    /// The origins of the tasks that the viewer sees. `None` is all.
    fn origins(&self) -> Option<Vec<Origin>> {
        let Self::Caller { name, operator } = self else {
            return None;
        };
        let scheduled = operator.then_some(Origin::Schedule);
        Some(
            scheduled
                .into_iter()
                .chain([Origin::Api(name.clone())])
                .collect(),
        )
    }

    fn sees(&self, origin: &Origin) -> bool {
        self.origins()
            .is_none_or(|origins| origins.contains(origin))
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

/// A time in the zone of this machine.
pub fn local(time: jiff::Timestamp) -> jiff::ZonedDateTime {
    jiff::ZonedDateTime::new(time, jiff::tz::TimeZone::system())
}
