//! A run for people: the answer, then what is not identical, then the count of everything.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::report::manifest::{Difference, Manifest, Object, Status};
use crate::report::terminal::grid;
use crate::text::{count, plural, printable, seconds};
use crate::verdict::Verdict;

/// The objects that get a line, and the lines of one definition. The manifest has the rest.
const SHOWN_OBJECTS: usize = 200;
const SHOWN_LINES: usize = 12;
const NAMED_IDENTICAL: usize = 30;
const WIDTH: usize = 110;

pub fn headline(manifest: &Manifest, verdict: &Verdict, elapsed: Duration) -> String {
    let (what, subject) = match manifest.command.as_str() {
        "database-diff" => ("DATABASES", manifest.subject.clone()),
        "repset-diff" => ("TABLES", format!("set {}", manifest.subject)),
        "schema-diff" => ("TABLES", format!("schema {}", manifest.subject)),
        _ => ("DEFINITIONS", format!("schema {}", manifest.subject)),
    };
    let subject = match &manifest.table_filter {
        Some(filter) => format!("{subject} where {filter}"),
        None => subject,
    };
    let tally = manifest.tally();
    let of = |status| tally.get(&status).copied().unwrap_or(0);
    let noun = if what == "TABLES" { "table" } else { "object" };
    let total = plural(manifest.objects.len() as u64 - of(Status::Skipped), noun);
    let differing = of(Status::Different) + of(Status::Missing);
    let verb = if differing == 1 { "differs" } else { "differ" };
    let answer = match verdict {
        Verdict::Identical(_) => format!(
            "✔ {what} MATCH  {subject}  {total} on {}",
            manifest.nodes.join(", ")
        ),
        Verdict::Different => format!(
            "✘ {what} DO NOT MATCH  {subject}  {} of {total} {verb}",
            count(differing)
        ),
        _ => format!(
            "? UNKNOWN  {subject}  {} of {total} could not be compared, and {} {verb}",
            count(of(Status::Unknown)),
            count(differing),
        ),
    };
    let skipped = match of(Status::Skipped) {
        0 => String::new(),
        skipped => format!(", {} skipped", count(skipped)),
    };
    format!("{answer}{skipped}  ({})", seconds(elapsed))
}

/// The paragraphs that follow the headline.
pub fn details(manifest: &Manifest) -> Vec<String> {
    let (identical, mut others): (Vec<_>, Vec<_>) = (manifest.objects.iter())
        .partition(|o| o.status == Status::Identical && o.notes.is_empty());
    others.sort_by_key(|object| std::cmp::Reverse(object.status));
    let shown = &others[..others.len().min(SHOWN_OBJECTS)];

    let mut paragraphs = Vec::new();
    if !shown.is_empty() {
        let line = |o: &&Object| {
            let notes = o
                .notes
                .iter()
                .chain(o.help.iter().filter(|_| o.status != Status::Unknown));
            let notes = Vec::from_iter(notes.map(String::as_str)).join("; ");
            vec![
                o.status.word().into(),
                o.kind.clone(),
                o.name.clone(),
                notes,
            ]
        };
        let header = ["status", "kind", "name", ""].map(String::from).into();
        paragraphs.push(
            grid(header, shown.iter().map(line).collect())
                + &more(others.len() - shown.len(), "\n  "),
        );
    }
    for object in shown {
        let compared = |difference| side_by_side(object, difference);
        paragraphs.extend(object.differences.iter().take(SHOWN_LINES).map(compared));
    }
    let mut setvals = BTreeMap::<_, Vec<_>>::new();
    for behind in shown.iter().flat_map(|object| &object.behind) {
        setvals
            .entry(&behind.node)
            .or_default()
            .push(behind.setval.as_str());
    }
    for (node, statements) in setvals {
        paragraphs.push(format!(
            "To bring the sequences of {node} level, run there:\n  {}",
            statements.join("\n  ")
        ));
    }
    paragraphs.push(counts(manifest));

    let mut closing = Vec::new();
    let with_rows: Vec<_> = identical
        .iter()
        .filter(|o| o.rows.is_some())
        .map(|o| o.name.as_str())
        .collect();
    if !with_rows.is_empty() {
        let named = &with_rows[..with_rows.len().min(NAMED_IDENTICAL)];
        closing.push(format!(
            "Identical: {}{}",
            named.join(", "),
            more(with_rows.len() - named.len(), " ")
        ));
    }
    if !manifest.skipped_kinds.is_empty() {
        closing.push(format!(
            "Left out by --skip: {}",
            manifest.skipped_kinds.join(", ")
        ));
    }
    closing.extend(
        manifest
            .replication
            .iter()
            .map(|r| format!("Replication: {}", r.link)),
    );
    paragraphs.extend((!closing.is_empty()).then(|| closing.join("\n")));
    paragraphs
}

fn more(left: usize, before: &str) -> String {
    match left {
        0 => String::new(),
        _ => format!(
            "{before}and {} more, listed in the manifest",
            count(left as u64)
        ),
    }
}

/// The number of objects of each kind with each status.
fn counts(manifest: &Manifest) -> String {
    let statuses: Vec<_> = manifest.tally().into_keys().collect();
    let line = |objects: &[Object]| {
        let of = |status| match objects.iter().filter(|o| o.status == status).count() {
            0 => "-".to_owned(),
            n => count(n as u64),
        };
        [objects[0].kind.clone()]
            .into_iter()
            .chain(statuses.iter().copied().map(of))
            .collect()
    };
    let header = ["kind"]
        .into_iter()
        .chain(statuses.iter().map(|status| status.word()));
    let kinds = manifest.objects.chunk_by(|a, b| a.kind == b.kind);
    grid(
        header.map(String::from).collect(),
        kinds.map(line).collect(),
    )
}

/// A column for each node, from just before the first line in which they part.
fn side_by_side(object: &Object, difference: &Difference) -> String {
    let texts = difference.definitions.values();
    let texts: Vec<Vec<_>> = texts
        .map(|text| text.as_deref().unwrap_or("(none)").lines().collect())
        .collect();
    let is_shared = |at: &usize| {
        texts
            .iter()
            .all(|text| text.get(*at).is_some() && text.get(*at) == texts[0].get(*at))
    };
    let start = (0..).take_while(is_shared).count().saturating_sub(2);
    let width = (WIDTH / texts.len().max(1)).max(24);
    let column = |text: &Vec<&str>| {
        let pieces = text.iter().skip(start).flat_map(|line| {
            let line = printable(&line.replace('\t', "  ")).into_owned();
            Vec::from_iter(textwrap::wrap(&line, width).into_iter().map(String::from))
        });
        let mut cells: Vec<_> = (start > 0)
            .then(|| "…".to_owned())
            .into_iter()
            .chain(pieces)
            .collect();
        if cells.len() > SHOWN_LINES {
            cells.splice(SHOWN_LINES.., ["…".to_owned()]);
        }
        cells
    };
    let columns: Vec<_> = texts.iter().map(column).collect();
    let height = columns.iter().map(Vec::len).max().unwrap_or(0);
    let line = |at: usize| {
        columns
            .iter()
            .map(|c| c.get(at).cloned().unwrap_or_default())
            .collect()
    };
    let table = grid(
        difference.definitions.keys().cloned().collect(),
        (0..height).map(line).collect(),
    );
    format!(
        "{} {}, {}:\n{table}",
        object.kind,
        object.name,
        difference.label()
    )
}
