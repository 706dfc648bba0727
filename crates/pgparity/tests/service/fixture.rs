//! A cluster named `shop`, with settings, certificates and a running service.

use sandbox::cli;
use sandbox::testing::{Cli, Db, Running, Session, nodes, on_all, wait_until};
use serde_json::{Value, json};

use crate::certificates::{Authority, Identity};
use crate::client::Client;

pub const ORDERS: &str = "create table orders (id int primary key, note text);
    insert into orders select n, 'note ' || n from generate_series(1, 100) n";

/// Three rows, with a value that must stay out of history, metrics and alerts.
pub const DRIFT: &str = "update orders set note = 'row-secret' where id in (1, 2);
    delete from orders where id = 3";

pub struct Site {
    pub n1: Db,
    pub n2: Db,
    pub cli: Cli,
    pub authority: Authority,
    settings: Value,
}

pub struct Service {
    pub process: Running,
    pub address: String,
    authority: String,
    /// The superuser, who is an operator.
    pub admin: Client,
    pub monitor: Client,
}

impl Site {
    pub fn new() -> Self {
        Self::on(nodes())
    }

    pub fn on([n1, n2]: [Db; 2]) -> Self {
        on_all([&n1, &n2], ORDERS);
        let (cli, authority) = (cli![], Authority::new());
        let section = |n: &Db| format!("[shop.{}]\n{}\n", n.name, n.conninfo().replace(' ', "\n"));
        let shared = "[shop]\npassword=login-secret\n";
        cli.write(
            "pg_service.conf",
            format!("{shared}{}{}", section(&n1), section(&n2)),
        );
        let settings = json!({
            "default_cluster": "shop",
            "postgres": {"lock_timeout": 0},
            "cert_auth": {"ca_cert_file": "ca.pem"},
            "server": {
                "listen_port": 0, "monitor_port": 0, "files_directory": "files",
                "tls_cert_file": "server.pem", "tls_key_file": "server.key",
                "operator_common_names": [n1.user],
            },
        });
        let mut site = Self {
            n1,
            n2,
            cli,
            authority,
            settings,
        };
        site.write_certificates();
        site.set("schedule_jobs", json!([]));
        site
    }

    pub fn write_certificates(&self) {
        let own = self.authority.issue("server");
        self.cli.write("ca.pem", self.authority.pem());
        self.cli.write("server.pem", own.certificate);
        self.cli.write("server.key", own.key);
    }

    /// Changes a setting, such as `server.listen_port`, and writes the file.
    pub fn set(&mut self, key: &str, value: Value) -> &mut Self {
        *key.split('.')
            .fold(&mut self.settings, |section, name| &mut section[name]) = value;
        self.cli.write("pgparity.yaml", self.settings.to_string());
        self
    }

    /// Enables jobs, each at an interval.
    pub fn schedule(&mut self, jobs: &[(Value, &str)]) -> &mut Self {
        let entry = |(job, every): &(Value, &str)| json!({"job_name": job["name"], "enabled": true, "run_frequency": every});
        self.set(
            "schedule_jobs",
            jobs.iter().map(|(job, _)| job.clone()).collect(),
        );
        self.set("schedule_config", jobs.iter().map(entry).collect())
    }

    pub fn start(&self) -> Service {
        let mut process = self.cli.spawn_bare(&["start"]);
        let [address, monitor] =
            ["the API listens at ", "metrics and status are at "].map(|phrase| {
                process.wait_for(phrase);
                let text = process.text();
                text.split(phrase)
                    .nth(1)
                    .unwrap()
                    .lines()
                    .next()
                    .unwrap()
                    .to_owned()
            });
        let (authority, admin) = (self.authority.pem(), self.authority.issue(&self.n1.user));
        Service {
            admin: Client::secure(&address, &authority, Some(&admin)),
            monitor: Client::plain(&monitor),
            process,
            address,
            authority,
        }
    }

    /// Creates a role on both nodes, and returns its name. `{role}` in the script stands for it.
    pub fn role(&self, suffix: &str, script: &str) -> String {
        let role = format!("{}_{suffix}", self.n1.dbname());
        // PostgreSQL 14 lets every role create objects, which would make each one an owner.
        let script = format!(
            "revoke create on schema public from public; create role {role}; {}",
            script.replace("{role}", &role)
        );
        on_all([&self.n1, &self.n2], &script);
        role
    }

    /// Keeps every job on `orders` waiting, until the session is dropped.
    pub fn block_orders(&self) -> Session {
        self.n1.begin("lock table orders")
    }
}

impl Service {
    pub fn client(&self, identity: Option<&Identity>) -> Client {
        Client::secure(&self.address, &self.authority, identity)
    }

    pub fn caller(&self, site: &Site, name: &str) -> Client {
        self.client(Some(&site.authority.issue(name)))
    }

    /// Sends SIGHUP, and waits until the service answers with `phrase`.
    pub fn reload(&self, phrase: &str) {
        let count = || self.process.text().matches(phrase).count();
        let before = count();
        self.process.signal("SIGHUP");
        wait_until(phrase, || count() > before);
    }

    /// Waits for the newest ended run of a scheduled job to have this verdict, and returns it.
    #[track_caller]
    pub fn reaches(&self, job: &str, verdict: &str) -> Value {
        let mut found = None;
        wait_until(&format!("{job} to be {verdict}"), || {
            found = self
                .runs(job)
                .into_iter()
                .next()
                .filter(|task| task["verdict"] == verdict);
            found.is_some()
        });
        found.unwrap()
    }

    /// The ended runs of a scheduled job, newest first.
    pub fn runs(&self, job: &str) -> Vec<Value> {
        let mut tasks = self.admin.tasks(&format!("job={job}&limit=1000"));
        tasks.retain(|task| task["verdict"].is_string());
        tasks
    }

    /// Waits until a job has run this many more times.
    pub fn wait_for_runs(&self, job: &str, more: usize) {
        let before = self.runs(job).len();
        wait_until("more runs", || self.runs(job).len() >= before + more);
    }
}

pub fn orders() -> Value {
    json!({"table": "public.orders"})
}

/// A scheduled diff of a table, named after it.
pub fn job(table: &str) -> Value {
    json!({"name": table, "table_name": table})
}

pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("expected text, and found {value}"))
}
