//! An HTTP client for the service under test.

use sandbox::testing::wait_until;
use serde_json::Value;
use ureq::http::{HeaderMap, Request};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::certificates::Identity;

pub struct Client {
    agent: ureq::Agent,
    pub base: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Client {
    pub fn plain(base: &str) -> Self {
        Self::new(base, TlsConfig::default())
    }

    pub fn secure(base: &str, authority: &str, identity: Option<&Identity>) -> Self {
        let certificate = |pem: &str| Certificate::from_pem(pem.as_bytes()).unwrap();
        let own = identity.map(|identity| {
            let key = PrivateKey::from_pem(identity.key.as_bytes()).unwrap();
            ClientCert::new_with_certs(&[certificate(&identity.certificate)], key)
        });
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(pgparity::service::crypto())
            .root_certs(RootCerts::new_with_certs(&[certificate(authority)]))
            .client_cert(own);
        Self::new(base, tls.build())
    }

    fn new(base: &str, tls: TlsConfig) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None);
        let agent = config.tls_config(tls).build().new_agent();
        Self {
            agent,
            base: base.into(),
        }
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.base));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = match method {
            "POST" => self.agent.run(request.body(body).unwrap())?,
            _ => self.agent.run(request.body(()).unwrap())?,
        };
        let (head, mut body) = response.into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: body.read_to_string()?,
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "").unwrap()
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Reply {
        self.send("POST", &format!("/api/v1/{route}"), &[], &body.to_string())
            .unwrap()
    }

    /// Starts a job, and returns its task's id.
    #[track_caller]
    pub fn submit(&self, route: &str, body: Value) -> String {
        let accepted = self.post(route, body).is(202).json();
        assert_eq!(accepted["status"], "QUEUED");
        accepted["task_id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> Value {
        self.get(&format!("/api/v1/tasks/{id}")).is(200).json()
    }

    #[track_caller]
    pub fn ended(&self, id: &str) -> Value {
        wait_until("the task's end", || self.task(id)["verdict"].is_string());
        self.task(id)
    }

    /// Runs a job, and returns its task, which must have this verdict.
    #[track_caller]
    pub fn run(&self, route: &str, body: Value, verdict: &str) -> Value {
        let task = self.ended(&self.submit(route, body));
        assert_eq!(task["verdict"], verdict, "{task:#}");
        assert_eq!(
            task["status"],
            if verdict == "unknown" {
                "FAILED"
            } else {
                "COMPLETED"
            }
        );
        task
    }

    #[track_caller]
    pub fn tasks(&self, query: &str) -> Vec<Value> {
        let list = self.get(&format!("/api/v1/tasks?{query}")).is(200).json();
        list["tasks"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        metric(&self.get("/metrics").is(200).text, name, labels)
    }
}

/// The one sample of a metric that has these labels, each written as in the text.
#[track_caller]
pub fn metric(text: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let mut samples = text.lines().filter(|line| {
        line.split(['{', ' ']).next() == Some(&format!("pgparity_{name}"))
            && labels.iter().all(|label| line.contains(label))
    });
    let sample = samples.next()?;
    assert_eq!(samples.next(), None, "more than one sample in\n{text}");
    Some(sample.rsplit(' ').next().unwrap().parse().unwrap())
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    /// Asserts a refusal in ACE's form.
    #[track_caller]
    pub fn refuses(self, status: u16, phrase: &str) -> Self {
        let error = self.json()["error"].as_str().unwrap_or_default().to_owned();
        assert!(
            error.contains(phrase),
            "expected {phrase:?} in {}",
            self.text
        );
        self.is(status)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|e| panic!("{e}: {}", self.text))
    }
}
