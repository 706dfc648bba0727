//! The reference pages that are made from the code. `UPDATE_DOCS=1` writes them again.

use std::path::Path;

use clap::{Arg, Command};
use pgparity::config::{Described, Key, ScheduleConfig, ScheduleJob, Settings};
use pgparity::service::kind::Kind;
use serde_json::{Value, json};

const MARK: &str =
    "<!-- Below this line, `UPDATE_DOCS=1 cargo test --test cli manual` writes the page. -->\n";

#[track_caller]
fn is_current(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../docs/reference")
        .join(page);
    let old = std::fs::read_to_string(&path).unwrap();
    let new = format!("{}{MARK}{generated}", old.split(MARK).next().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, new).unwrap();
    } else {
        assert!(
            old == new,
            "{page} is out of date: run UPDATE_DOCS=1 cargo test --test cli manual"
        );
    }
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

fn keys(title: &str, prefix: &str, section: &[Key], defaults: &Value) -> String {
    let (mut own, mut below) = (String::new(), String::new());
    for key in section {
        let name = key.name.trim_start_matches("r#");
        let example = |line: &&str| {
            line.trim()
                .strip_prefix("- ")
                .map_or(line.to_string(), |yaml| format!(" `{yaml}`"))
        };
        let meaning = cell(&String::from_iter(key.comment.iter().map(example)));
        match key.children {
            [] => own += &format!("| `{name}` | `{}` |{meaning} |\n", defaults[name]),
            children => {
                let path = format!("{prefix}{name}");
                below += &keys(
                    &format!("`{path}`\n\n{}", meaning.trim()),
                    &format!("{path}."),
                    children,
                    &defaults[name],
                );
            }
        }
    }
    format!("\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n{own}{below}")
}

#[test]
fn the_page_of_settings_is_current() {
    let sections = [
        keys("Top level", "", Settings::KEYS, &json!(Settings::default())),
        keys(
            "An entry of `schedule_jobs`",
            "",
            ScheduleJob::KEYS,
            &json!(ScheduleJob::default()),
        ),
        keys(
            "An entry of `schedule_config`",
            "",
            ScheduleConfig::KEYS,
            &json!(ScheduleConfig::default()),
        ),
    ];
    is_current("settings.md", &sections.concat());
}

fn row(flag: &Arg, kind: Option<&Kind>) -> String {
    let id = flag.get_id().as_str();
    let value = flag
        .get_value_names()
        .filter(|_| flag.get_action().takes_values())
        .map(|names| names[0].to_string());
    let spelling = [
        flag.get_short().map(|c| format!("-{c},")),
        flag.get_long().map(|name| format!("--{name}")),
        value,
    ];
    let spelling = Vec::from_iter(spelling.into_iter().flatten()).join(" ");
    let field = kind
        .is_some_and(|kind| kind.has_field(id))
        .then(|| format!("`{id}`"));
    let help = flag.get_help().map(|help| help.to_string());
    format!(
        "| `{}` | {} | {} |\n",
        cell(&spelling),
        field.unwrap_or_default(),
        cell(&help.unwrap_or_default())
    )
}

/// A section for each command, without the flags that `shared` already shows.
fn commands(path: &str, command: &Command, shared: &[String]) -> String {
    let below = command
        .get_subcommands()
        .filter(|below| !below.is_hide_set());
    if command.has_subcommands() {
        return below
            .map(|below| commands(format!("{path} {below}").trim(), below, shared))
            .collect();
    }
    let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
    let rows = flags
        .map(|flag| row(flag, Kind::named(path).ok()))
        .filter(|row| !shared.contains(row));
    section(
        &format!("`{path}`\n\n{}.", command.get_about().expect(path)),
        &String::from_iter(rows),
    )
}

fn section(title: &str, rows: &str) -> String {
    match rows {
        "" => format!("\n## {title}\n"),
        _ => format!("\n## {title}\n\n| Flag | Field | Meaning |\n|---|---|---|\n{rows}"),
    }
}

#[test]
fn the_page_of_flags_is_current() {
    let root = pgparity::cli::command();
    root.clone().debug_assert();
    let diff = Kind::named("table-diff").unwrap();
    let target = diff
        .flags()
        .filter(|flag| ["cluster", "node", "nodes", "dbname"].contains(&flag.get_id().as_str()));
    let shared = Vec::from_iter(target.map(|flag| row(flag, Some(diff))));
    let sections = [
        section(
            "Every command",
            &String::from_iter(root.get_arguments().map(|flag| row(flag, None))),
        ),
        section("Every command that works on nodes", &shared.concat()),
        commands("", &root, &shared),
    ];
    is_current("flags.md", &sections.concat());
}
