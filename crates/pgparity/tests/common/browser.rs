//! Headless Chromium, driven through `chromedriver`, which must be on `PATH`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The keys that have no character, as WebDriver spells them.
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const DOWN: &str = "\u{e015}";

pub struct Browser {
    driver: Child,
    /// The address of the session.
    url: String,
    agent: ureq::Agent,
    _profile: TempDir,
}

impl Browser {
    /// Starts a browser that saves downloads in a folder.
    pub fn start(downloads: &Path) -> Self {
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("chromedriver is on PATH");
        let mut lines = BufReader::new(driver.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        std::thread::spawn(move || lines.for_each(drop));

        let profile = TempDir::new().unwrap();
        let is_root = std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0;
        let mut args = vec![format!("--user-data-dir={}", profile.path().display())];
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1280,1000";
        args.extend(flags.split(' ').map(String::from));
        args.extend(is_root.then(|| "--no-sandbox".to_owned()));
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None);
        let mut browser = Self {
            driver,
            url: format!(
                "http://127.0.0.1:{}/session",
                port.expect("chromedriver names its port")
            ),
            agent: config.build().into(),
            _profile: profile,
        };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"args": args, "prefs": {"download.default_directory": downloads}},
            "goog:loggingPrefs": {"browser": "ALL"},
        }}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let mut response = self
            .agent
            .post(format!("{}{path}", self.url))
            .send(body.to_string())
            .unwrap();
        let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        assert!(response.status().is_success(), "{path} {body}: {answer}");
        answer["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// The value of a JavaScript expression in the page.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// The text of each element that a CSS selector matches.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({})].map((e) => e.textContent)",
            json!(selector)
        );
        serde_json::from_value(self.eval(&all)).unwrap()
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let found = self.post(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = found.as_object().unwrap().values().next().unwrap();
        format!("/element/{}", id.as_str().unwrap())
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// Presses keys, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key})));
        let actions = Vec::from_iter(strokes);
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Sets the reader's preference: `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setEmulatedMedia", "params": params}),
        );
    }

    /// What the page has logged since the last call: script errors, and anything it was refused.
    pub fn log(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.agent.delete(&self.url).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
