//! The JSON that `schema-diff --ddl-only` prints: ACE's shape, with the details added.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::Definitions;
use crate::text::printable;

const LISTS: [&str; 4] = ["tables", "views", "functions", "indices"];

impl Definitions {
    /// The status of each pair of nodes.
    pub fn to_json(&self) -> String {
        let mut pairs = Map::new();
        for (b, right) in self.nodes.iter().enumerate() {
            for (a, left) in self.nodes[..b].iter().enumerate() {
                let details = self.details(a, b);
                let (only_a, only_b) = (self.only_on(a, b), self.only_on(b, a));
                let pair = match details.is_empty() {
                    true if !self.unread.is_empty() => json!({"status": "UNKNOWN"}),
                    true => json!({"status": "IDENTICAL"}),
                    false => json!({
                        "status": "MISMATCH",
                        "diffs": {
                            left: {"missing_objects": only_b, "extra_objects": only_a},
                            right: {"missing_objects": only_a, "extra_objects": only_b},
                        },
                        "details": details,
                    }),
                };
                pairs.insert(format!("{left}/{right}"), pair);
            }
        }
        // The terminal's guard would spell these characters out in a way that is not JSON.
        let escape = |c: char| match printable(c.encode_utf8(&mut [0; 4])) {
            Cow::Borrowed(plain) => plain.to_owned(),
            Cow::Owned(_) => format!("\\u{:04x}", c as u32),
        };
        format!("{:#}", Value::Object(pairs))
            .chars()
            .map(escape)
            .collect()
    }

    fn details(&self, a: usize, b: usize) -> Vec<Value> {
        let mut details = Vec::new();
        for (key, object) in &self.objects {
            for ((part, name), texts) in &object.parts {
                // That an object is missing says it all for its parts.
                let implied = object.present[a] != object.present[b]
                    && part != "definition"
                    && object.parts.keys().any(|(part, _)| part == "definition");
                if texts[a] != texts[b] && !implied {
                    details.push(json!({
                        "kind": object.kind,
                        "object": key.to_string(),
                        "part": part,
                        "name": name,
                        "definitions": {&self.nodes[a]: texts[a], &self.nodes[b]: texts[b]},
                    }));
                }
            }
        }
        details
    }

    /// The names that one node has and another lacks. An empty list is null, as in ACE.
    fn only_on(&self, holder: usize, other: usize) -> Value {
        let mut lists: [Vec<&str>; 4] = Default::default();
        let [tables, views, functions, indices] = &mut lists;
        for (key, object) in &self.objects {
            if object.present[holder] && !object.present[other] {
                match object.kind.as_str() {
                    "table" | "foreign table" => tables.push(&key.name),
                    "view" | "materialized view" => views.push(&key.name),
                    "function" | "procedure" | "aggregate" => functions.push(&key.name),
                    _ => {}
                }
            }
            for ((part, name), texts) in &object.parts {
                if part == "index" && texts[holder].is_some() && texts[other].is_none() {
                    indices.push(name);
                }
            }
        }
        let list = |names: Vec<&str>| json!((!names.is_empty()).then_some(names));
        let entries = LISTS.map(String::from).into_iter().zip(lists.map(list));
        Value::Object(entries.collect())
    }
}
