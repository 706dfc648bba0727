//! The kinds of job, by the names that commands, routes and schedules have for them.

use std::sync::{LazyLock, OnceLock};

use clap::Arg;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::mtree::Mtree;

pub static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    vec![
        Kind::new("table-diff", Job::TableDiff),
        Kind::new("table-rerun", Job::TableRerun),
        Kind::new("table-repair", Job::TableRepair),
        Kind::new("schema-diff", Job::SchemaDiff),
        Kind::new("repset-diff", Job::RepsetDiff),
        Kind::new("database-diff", Job::DatabaseDiff),
        Kind::new("database-repair", Job::DatabaseRepair),
        Kind::new("spock-diff", Job::SpockDiff),
        Kind::new("check", Job::Check),
        Kind::new("mtree init", |job| Job::Mtree(Mtree::Init(job))),
        Kind::new("mtree build", |job| Job::Mtree(Mtree::Build(job))),
        Kind::new("mtree update", |job| Job::Mtree(Mtree::Update(job))),
        Kind::new("mtree table-diff", |job| Job::Mtree(Mtree::TableDiff(job))),
        Kind::new("mtree listen", |job| Job::Mtree(Mtree::Listen(job))),
        Kind::new("mtree status", |job| Job::Mtree(Mtree::Status(job))),
        Kind::new("mtree verify", |job| Job::Mtree(Mtree::Verify(job))),
        Kind::new("mtree teardown", |job| Job::Mtree(Mtree::Teardown(job))),
        Kind::new("mtree teardown-table", |job| {
            Job::Mtree(Mtree::TeardownTable(job))
        }),
    ]
});

pub struct Kind {
    /// The words of its command.
    pub command: &'static str,
    /// Makes the job from its fields.
    pub(super) build: Box<dyn Fn(Value) -> serde_json::Result<Job> + Send + Sync>,
    describe: fn() -> Description,
    description: OnceLock<Description>,
}

/// What the job's struct says of itself, to clap, serde and utoipa.
pub struct Description {
    pub flags: Vec<Arg>,
    /// An object with each field that a request can set.
    pub fields: Value,
    /// The JSON schemas of the body, which comes first, and of its parts.
    pub schemas: Vec<(String, Value)>,
}

impl Kind {
    fn new<T>(command: &'static str, wrap: fn(T) -> Job) -> Self
    where
        T: clap::Args + Default + Serialize + DeserializeOwned + ToSchema + 'static,
    {
        let describe = || {
            let mut schemas = vec![(T::name().into_owned(), T::schema())];
            T::schemas(&mut schemas);
            let command = T::augment_args(clap::Command::new("job"));
            Description {
                flags: command.get_arguments().cloned().collect(),
                fields: json!(T::default()),
                schemas: (schemas
                    .into_iter()
                    .map(|(name, schema)| (name, json!(schema))))
                .collect(),
            }
        };
        Self {
            command,
            build: Box::new(move |fields| serde_json::from_value(fields).map(wrap)),
            describe,
            description: OnceLock::new(),
        }
    }

    /// The kind with this command or route, whatever separates its words.
    pub fn named(name: &str) -> Result<&'static Self> {
        let plain = |name: &str| name.trim().to_lowercase().replace([' ', '/', '_'], "-");
        let matches =
            |kind: &&Kind| [plain(kind.command), plain(&kind.route())].contains(&plain(name));
        KINDS.iter().find(matches).ok_or_else(|| {
            let all = Vec::from_iter(KINDS.iter().map(|kind| plain(&kind.route())));
            Error::input(format!("there is no job of type {name}"))
                .help(format!("the types are: {}", all.join(", ")))
        })
    }

    /// The API's path for it, after `/api/v1/`.
    pub fn route(&self) -> String {
        self.command
            .replace("mtree table-diff", "mtree diff")
            .replace(' ', "/")
    }

    /// ACE's name for it in a task.
    pub fn task_type(&self) -> String {
        let route = self.route().replace("table-rerun", "table-diff");
        route.replace(['/', '-'], "_").to_uppercase()
    }

    /// A name for a job that was given none: its command and what it works on.
    pub fn job_name(&self, job: &mut Job, cx: &Context) -> String {
        let (target, subject) = job.task().operands();
        let nodes = target.nodes.join(",");
        let words = [
            Some(self.command),
            target.cluster_name(cx),
            target.dbname.as_deref(),
            Some(&nodes),
            subject.and_then(|subject| subject.as_deref()),
        ];
        Vec::from_iter(words.into_iter().flatten().filter(|word| !word.is_empty())).join(" ")
    }

    /// Whether it runs until it is stopped.
    pub fn listens(&self) -> bool {
        self.command == "mtree listen"
    }

    /// Whether its verdict is about all that it names.
    pub fn compares(&self) -> bool {
        self.command.ends_with("-diff")
    }

    /// Whether it writes to the user's tables.
    pub fn repairs(&self) -> bool {
        self.command.ends_with("-repair")
    }

    /// Whether it can reach nodes of the cluster that `nodes` leaves out.
    pub fn takes_nodes_from_a_file(&self) -> bool {
        self.has_field("diff_file") || self.has_field("manifest")
    }

    pub fn uses_trees(&self) -> bool {
        self.command.starts_with("mtree ")
    }

    pub fn description(&self) -> &Description {
        self.description.get_or_init(self.describe)
    }

    pub fn flags(&self) -> impl Iterator<Item = &Arg> {
        self.description().flags.iter()
    }

    /// Whether a request can set a field. Some flags are for the command line alone.
    pub fn has_field(&self, name: &str) -> bool {
        self.description().fields.get(name).is_some()
    }
}

impl std::fmt::Debug for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.command)
    }
}

#[cfg(test)]
mod tests {
    use clap::Subcommand;

    use super::*;
    use crate::service::fields::{id, is_path, runs_sql};

    #[test]
    fn every_command_that_is_a_job_has_a_kind() {
        let root = Job::augment_subcommands(clap::Command::new("pgparity"));
        let commands = root.get_subcommands().flat_map(|command| {
            let below = command
                .get_subcommands()
                .map(|sub| format!("{command} {sub}"));
            Vec::from_iter(below.chain((!command.has_subcommands()).then(|| command.to_string())))
        });
        for command in commands {
            assert_eq!(Kind::named(&command).unwrap().command, command);
        }
    }

    /// The API finds paths and SQL through the flags, so a field that hid from them would be
    /// unguarded.
    #[test]
    fn every_field_is_a_flag_that_tells_whether_it_is_a_file_or_sql() {
        for kind in KINDS.iter() {
            for name in kind.description().fields.as_object().unwrap().keys() {
                let flag = kind.flags().find(|flag| id(flag) == name);
                let flag = flag.unwrap_or_else(|| panic!("{kind:?}: {name} has no flag"));
                let value = flag.get_value_names().map_or("", |names| names[0].as_str());
                let hints = |words: &[&str]| {
                    let named = name.split('_').any(|word| words.contains(&word));
                    flag.get_action().takes_values()
                        && (named || words.contains(&&*value.to_lowercase()))
                };
                let file = hints(&["file", "path", "directory", "plan", "manifest"]);
                assert!(is_path(flag) || !file, "{kind:?}: {name} must be a PathBuf");
                let sql = hints(&["filter", "where", "sql", "query"]);
                assert!(
                    runs_sql(flag) || !sql,
                    "{kind:?}: {name} must have the value name SQL"
                );
            }
        }
    }
}
