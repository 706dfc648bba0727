//! Telling a receiver when a verdict changes. A message carries counts, and no text from a node,
//! which could quote a row.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::Service;
use super::history::Standing;
use crate::config::Webhook;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Standings that may wait for a slow receiver.
const BACKLOG: usize = 256;

pub struct Outbox(SyncSender<Standing>);

/// The part of a standing whose change is news: the verdict, and each table that is in trouble.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct News {
    verdict: String,
    tables: BTreeMap<String, String>,
}

impl Outbox {
    pub fn new() -> (Self, Receiver<Standing>) {
        let (sender, receiver) = mpsc::sync_channel(BACKLOG);
        (Self(sender), receiver)
    }

    /// If the outbox is full the standing is dropped, and the job's next run offers its own.
    pub fn consider(&self, standing: Standing) {
        _ = self.0.try_send(standing);
    }
}

/// Refuses settings with which nothing could be sent. They are secrets, so it quotes neither.
pub fn check(webhook: &Webhook) -> Result<()> {
    let usable = |url: Uri| matches!(url.scheme_str(), Some("http" | "https"));
    if !webhook.url.is_empty() && !webhook.url.parse().is_ok_and(usable) {
        return Err(Error::input(
            "webhook.url is not an http:// or https:// address",
        ));
    }
    HeaderValue::from_str(&webhook.authorization)
        .map(drop)
        .map_err(|_| Error::input("webhook.authorization holds a character that a header cannot"))
}

/// Posts each standing that differs from what the receiver last took. So what could not be
/// delivered is tried again after the job's next run, even by a later process.
pub fn deliver(service: &Service, outbox: &Receiver<Standing>) {
    for standing in outbox {
        let cx = service.context();
        let troubled = standing
            .tables
            .iter()
            .filter(|(_, reading)| reading.is_trouble());
        let news = News {
            verdict: standing.overall.verdict.clone(),
            tables: troubled
                .map(|(name, r)| (name.clone(), r.verdict.clone()))
                .collect(),
        };
        let before: Option<News> = service.history.announced(&standing).unwrap_or_default();
        let changed = (before.as_ref()).map_or(standing.overall.is_trouble(), |old| *old != news);
        if cx.settings.webhook.url.is_empty() || !changed {
            continue;
        }
        let previous = match &before {
            Some(old) => Some(old.verdict.as_str()),
            None => standing.overall.proved_at.map(|_| "identical"),
        };
        let body = message(&standing, previous).to_string();
        let sent = post_with_retries(&body, &cx)
            .and_then(|()| service.history.set_announced(&standing, &news));
        match sent {
            Ok(()) => log::info!(
                "{}: the webhook took the verdict {}",
                standing.job,
                news.verdict
            ),
            Err(error) => log::error!("{}: {error}", standing.job),
        }
    }
}

fn message(standing: &Standing, previous: Option<&str>) -> Value {
    let (job, overall) = (&standing.job, &standing.overall);
    let troubled = standing
        .tables
        .iter()
        .filter(|(_, reading)| reading.is_trouble());
    let tables = troubled.map(|(table, r)| json!({"table": table, "verdict": r.verdict, "differing_rows": r.differing_rows}));
    let count = |word| {
        standing
            .tables
            .values()
            .filter(|r| r.verdict == word)
            .count() as u64
    };
    let counts = match overall.differing_rows {
        0 => String::new(),
        rows => format!(
            ": {} in {}",
            text::plural(rows, "row"),
            text::plural(count("different"), "table")
        ),
    };
    // Chat services show `text`, and read these characters as markup.
    let shown = job
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    json!({
        "format_version": 1,
        "text": format!("pgparity job {shown} is {}{counts}", overall.verdict),
        "job": job,
        "source": standing.origin.source(),
        "task_id": standing.task_id,
        "finished_at": standing.finished_at,
        "verdict": overall.verdict,
        "previous_verdict": previous,
        "differing_rows": overall.differing_rows,
        "differing_tables": count("different"),
        "unknown_tables": count("unknown"),
        "tables": Vec::from_iter(tables),
    })
}

fn post_with_retries(body: &str, cx: &Context) -> Result<()> {
    let webhook = &cx.settings.webhook;
    let mut attempt = 0;
    loop {
        let Err(cause) = post(body, webhook) else {
            return Ok(());
        };
        let failure = format!("the webhook failed: {cause}");
        if attempt == webhook.retries {
            return Err(Error::new(crate::error::Kind::Connection, failure)
                .help("it is tried again after the job's next run"));
        }
        log::warn!("{failure}");
        cx.sleep(Duration::from_secs(2u64.saturating_pow(attempt).min(60)))?;
        attempt += 1;
    }
}

fn post(body: &str, webhook: &Webhook) -> Result<(), String> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(super::crypto());
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(TIMEOUT))
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("pgparity/", env!("CARGO_PKG_VERSION")))
        .build()
        .new_agent();
    let mut request = agent.post(&webhook.url).content_type("application/json");
    if !webhook.authorization.is_empty() {
        request = request.header("authorization", &webhook.authorization);
    }
    match request.send(body) {
        Ok(answer) if answer.status().is_success() => Ok(()),
        Ok(answer) => Err(format!("the receiver answered {}", answer.status())),
        Err(error) => Err(error.to_string().replace(&webhook.url, "webhook.url")),
    }
}
