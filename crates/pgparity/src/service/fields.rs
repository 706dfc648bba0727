//! Reading a job's options as people and ACE's clients write them in a request or a schedule.
//! What each field is comes from the job's flags, so a new flag needs nothing here.

use std::any::TypeId;
use std::path::PathBuf;

use clap::Arg;
use serde_json::{Map, Value, json};

use super::kind::Kind;
use crate::error::{Error, Result};
use crate::job::Job;

/// ACE's fields that have nothing to set.
const NEEDLESS: [&str; 7] = [
    "quiet",
    "block_size",
    "concurrency_factor",
    "compare_unit_size",
    "override_block_size",
    "max_cpu_ratio",
    "rebalance",
];

/// The fields in which ACE's clients send 0 for the default.
const ZERO_IS_ABSENT: [&str; 2] = ["max_diff_rows", "max_connections"];

/// The fields that say where and how to compare, and so leave a verdict about all that is named.
const HARMLESS: [&str; 17] = [
    "cluster",
    "dbname",
    "nodes",
    "table",
    "schema",
    "repset",
    "all",
    "key",
    "mask_columns",
    "output",
    "max_diff_rows",
    "max_connections",
    "max_rate",
    "max_lag",
    "resume",
    "settle_timeout",
    "cdc_timeout",
];

pub struct Fields {
    kind: &'static Kind,
    given: Vec<(&'static Arg, Value)>,
    /// The names that mean nothing to the job.
    pub unknown: Vec<String>,
}

impl Fields {
    pub fn read(kind: &'static Kind, object: Map<String, Value>) -> Result<Self> {
        let (mut given, mut unknown) = (Vec::<(&Arg, Value)>::new(), Vec::new());
        for (name, value) in object {
            let meant = if alike(&name, "skip_update") {
                "skip_cdc"
            } else {
                &name
            };
            let Some(flag) = kind.flags().find(|flag| alike(id(flag), meant)) else {
                if NEEDLESS.iter().any(|needless| alike(needless, &name)) {
                    continue;
                }
                if kind.repairs() && is_on(&value) {
                    return Err(Error::input(format!("{} has no option {name}", kind.command))
                        .help("correct it or leave it out; a repair does not ignore a switch, which may be meant to hold it back"));
                }
                unknown.push(name);
                continue;
            };
            let zero = ZERO_IS_ABSENT.contains(&id(flag)) && (value == 0 || value == "0");
            if value.is_null() || value == "" || zero {
                continue;
            }
            if !kind.has_field(id(flag)) && id(flag) != "node" {
                // To ignore `emit_sql` would be to write to the nodes.
                match flag.is_hide_set() || value == false {
                    true => continue,
                    false => {
                        return Err(Error::input(format!("{name} is for the command line only")));
                    }
                }
            }
            if given.iter().any(|(earlier, _)| id(earlier) == id(flag)) {
                return Err(Error::input(format!("{} is given twice", id(flag))));
            }
            given.push((flag, fitted(kind, flag, value)?));
        }
        Ok(Self {
            kind,
            given,
            unknown,
        })
    }

    /// Removes a field, and returns its value.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let at = self.given.iter().position(|(flag, _)| id(flag) == name)?;
        Some(self.given.remove(at).1)
    }

    /// The name of a field that makes a node run SQL of the user's own.
    pub fn sql(&self) -> Option<&'static str> {
        self.set().find(|flag| runs_sql(flag)).map(id)
    }

    /// The names of the fields that make a diff ask another question than the plain one, in order.
    pub fn qualifiers(&self) -> Vec<&'static str> {
        let mut names = Vec::from_iter(self.set().map(id).filter(|name| !HARMLESS.contains(name)));
        names.sort_unstable();
        names
    }

    /// The flags that are given, and are neither off nor an empty list.
    fn set(&self) -> impl Iterator<Item = &'static Arg> {
        let is_set = |value: &Value| *value != false && *value != json!([]);
        (self.given.iter().filter(move |(_, value)| is_set(value))).map(|(flag, _)| *flag)
    }

    /// Every value that names a file, with the name of its field.
    pub fn paths(&mut self) -> impl Iterator<Item = (&'static str, &mut Value)> {
        let fields = self.given.iter_mut().filter(|(flag, _)| is_path(flag));
        fields.flat_map(|(flag, value)| {
            let values = match value {
                Value::Array(many) => many.as_mut_slice(),
                one => std::slice::from_mut(one),
            };
            values.iter_mut().map(|value| (id(flag), value))
        })
    }

    pub fn into_job(self) -> Result<Job> {
        let fields = self
            .given
            .into_iter()
            .map(|(flag, value)| (id(flag), value));
        (self.kind.build)(fields.collect()).map_err(|e| Error::input(e.to_string()))
    }
}

pub fn id(flag: &Arg) -> &str {
    flag.get_id().as_str()
}

pub fn is_path(flag: &Arg) -> bool {
    flag.get_value_parser().type_id() == TypeId::of::<PathBuf>()
}

pub fn runs_sql(flag: &Arg) -> bool {
    id(flag) == "fire_triggers"
        || flag
            .get_value_names()
            .is_some_and(|names| names[0] == "SQL")
}

fn is_on(value: &Value) -> bool {
    *value == true
        || value
            .as_str()
            .is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

/// Whether two names differ only in case and separators. A `dryRun` that was ignored would write.
fn alike(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        (name.bytes().filter(|b| !b"-_".contains(b))).map(|b| b.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// The value in a form that the job takes: as it is, unquoted, as text, or as a list.
fn fitted(kind: &Kind, flag: &Arg, value: Value) -> Result<Value> {
    let attempt = |value: &Value| (kind.build)(json!({id(flag): value}));
    let Err(cause) = attempt(&value) else {
        return Ok(value);
    };
    let forms = match value {
        Value::String(text) => {
            let unquoted = serde_json::from_str(&text.to_lowercase()).ok();
            let unquoted = unquoted.filter(|v: &Value| v.is_number() || v.is_boolean());
            let list = text.split(|c| Some(c) == flag.get_value_delimiter());
            Vec::from_iter(unquoted.into_iter().chain([list.collect()]))
        }
        Value::Number(number) => vec![number.to_string().into()],
        _ => Vec::new(),
    };
    (forms.into_iter().find(|form| attempt(form).is_ok()))
        .ok_or_else(|| Error::input(format!("{}: {cause}", id(flag))))
}
