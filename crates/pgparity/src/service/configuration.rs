//! All that a reload replaces, at once or not at all.

use std::path::PathBuf;
use std::sync::Arc;

use super::schedule::{self, Scheduled};
use super::{Component, Start, api, history, webhook};
use crate::config::Settings;
use crate::context::Context;
use crate::error::{Error, Result};

pub struct Configuration {
    pub settings: Arc<Settings>,
    /// The files directory, with no link in its path.
    pub files: PathBuf,
    pub schedule: Vec<Scheduled>,
    /// `None` where the API is not served.
    pub tls: Option<api::Tls>,
}

impl Configuration {
    pub fn load(start: &Start) -> Result<Self> {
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
        let cx = Context::new(settings.clone(), pq::Cancel::default(), files.clone());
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

    /// What a job runs within.
    pub fn context(&self, cancel: pq::Cancel) -> Context {
        Context::new(self.settings.clone(), cancel, self.files.clone())
    }

    /// Whether it moves the ports or the history, which a running service holds open.
    pub fn needs_a_restart_after(&self, old: &Self) -> bool {
        let (new_server, old_server) = (&self.settings.server, &old.settings.server);
        new_server.listen_address != old_server.listen_address
            || new_server.listen_port != old_server.listen_port
            || new_server.monitor_port != old_server.monitor_port
            || new_server.taskstore_path != old_server.taskstore_path
            || self.tls.is_some() != old.tls.is_some()
    }
}
