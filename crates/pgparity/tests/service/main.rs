//! The scheduler, the task history, the REST API, metrics, the webhook and the status page.

#[allow(dead_code, reason = "other test targets use the rest")]
#[path = "../common/browser.rs"]
mod browser;
mod certificates;
mod client;
mod fixture;

mod alerts;
mod api;
mod history;
mod page;
mod refusals;
mod repair;
mod roles;
mod scheduler;
mod soak;
mod tls;
mod trees;
#[path = "../common/webhook.rs"]
mod webhook;
