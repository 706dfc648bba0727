//! Whole databases, schemas and replication sets, and the web page of a run.

#[path = "../common/browser.rs"]
mod browser;
mod definitions;
mod large_objects;
mod page;
mod sequences;
mod setup;
mod tables;

use std::collections::BTreeMap;

use sandbox::testing::Output;
use serde_json::Value;

/// The manifest that a run wrote.
struct Manifest(Value);

impl Manifest {
    fn of(output: &Output) -> Self {
        let text = std::fs::read(output.file("_manifest-", ".json")).unwrap();
        Self(serde_json::from_slice(&text).unwrap())
    }

    fn objects(&self) -> impl Iterator<Item = &Value> {
        self.0["objects"].as_array().unwrap().iter()
    }

    #[track_caller]
    fn object(&self, name: &str) -> &Value {
        let found = self.objects().find(|object| object["name"] == name);
        found.unwrap_or_else(|| panic!("{name} is not listed in {:#}", self.0))
    }

    /// The status of each object that is not identical.
    fn others(&self) -> BTreeMap<&str, &str> {
        let statuses = self
            .objects()
            .map(|o| (text(&o["name"]), text(&o["status"])));
        statuses
            .filter(|(_, status)| *status != "identical")
            .collect()
    }

    #[track_caller]
    fn assert_others<const N: usize>(&self, expected: [(&str, &str); N]) {
        assert_eq!(self.others(), BTreeMap::from(expected));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
