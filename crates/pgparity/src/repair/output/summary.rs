//! The result of a repair, for people and for programs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::report::{key_text, skips};
use crate::outcome::{Outcome, TableVerdict};
use crate::repair::change::{Change, Operation, Reason, Status};
use crate::repair::decide::Allowed;
use crate::repair::{Ending, MORE_REMAINS, Mode, Options, Work};
use crate::text::{self, plural};
use crate::verdict::Verdict;

const SHOWN_KEYS: usize = 10;
const SHOWN_CHARACTERS: usize = 60;

/// The rows inserted, updated and deleted on a node; in a rehearsal, those that would be.
#[derive(Clone, Copy, Default)]
struct Counts([u64; 3]);

fn counts(work: &Work, counted: impl Fn(&Change) -> bool) -> BTreeMap<usize, Counts> {
    let mut counts = BTreeMap::<_, Counts>::new();
    for change in work.changes.list.iter().filter(|change| counted(change)) {
        let at = match change.operation() {
            Operation::Insert => 0,
            Operation::Update => 1,
            Operation::Delete => 2,
        };
        counts.entry(change.node()).or_default().0[at] += u64::from(change.rows());
    }
    counts
}

pub fn outcome(work: &Work, options: &Options, ending: Ending, elapsed: Duration) -> Outcome {
    let (table, writes) = (&work.table, options.mode == Mode::Write);
    let is_made = |c: &Change| {
        if writes {
            matches!(c.status, Status::Committed)
        } else {
            c.is_pending()
        }
    };
    let made = counts(work, is_made);
    let total = |counts: &BTreeMap<usize, Counts>| counts.values().flat_map(|c| c.0).sum::<u64>();
    let (written, already) = (
        total(&made),
        total(&counts(work, |c| matches!(c.status, Status::Already))),
    );
    let skipped = skips(work).count() as u64;
    let remaining = ending.remaining.unwrap_or(0);
    let verdict = match &ending.failure {
        Some(error) => Verdict::Unknown(error.clone()),
        None if skipped > 0 || remaining > 0 || ending.more_remains => Verdict::Different,
        None => Verdict::Done,
    };

    let verb = if options.undoes {
        "restored"
    } else {
        "repaired"
    };
    let mut parts = vec![format!(
        "{} {}{verb}",
        plural(written, "row"),
        if writes { "" } else { "would be " }
    )];
    parts.extend((already > 0).then(|| format!("{} already were", text::count(already))));
    parts.extend((skipped > 0).then(|| format!("{} skipped", text::count(skipped))));
    parts.extend((remaining > 0).then(|| format!("{} still differ", text::count(remaining))));
    let word = match (&verdict, writes) {
        (Verdict::Unknown(_), _) => "? REPAIR FAILED",
        (_, false) => "NOTHING WRITTEN",
        (Verdict::Done, _) if options.undoes => "✔ RESTORED",
        (Verdict::Done, _) => "✔ REPAIRED",
        _ => "✘ REPAIR INCOMPLETE",
    };
    let headline = format!(
        "{word}  {}  {}  ({})",
        table.name,
        parts.join(", "),
        text::seconds(elapsed)
    );

    let nodes = match options.mode {
        Mode::DryRun => dry_run(work, options, &made),
        _ => Vec::from_iter(made.iter().map(|(&node, Counts(counts))| {
            let [inserted, updated, deleted] = counts.map(text::count);
            format!(
                "  {}: {inserted} inserted, {updated} updated, {deleted} deleted",
                table.nodes[node]
            )
        })),
    };
    let mut notes = ending.done.notes.clone();
    notes.extend(table.mismatches.iter().map(|mismatch| {
        format!(
            "The column {} is not the same on every node, which a repair of rows does not change.",
            mismatch.column
        )
    }));
    if ending.more_remains {
        notes.push(MORE_REMAINS.to_owned());
    }
    let mut closing = Vec::from_iter(
        ending
            .done
            .undo
            .iter()
            .map(|path| format!("Undo file written to {}", path.display())),
    );
    closing.extend(
        ending
            .files
            .iter()
            .map(|(what, path)| format!("Wrote {what} to {}", path.display())),
    );
    let paragraphs = [
        vec![headline.clone()],
        nodes,
        skipped_rows(work),
        notes,
        closing.clone(),
    ];
    let paragraphs = paragraphs
        .iter()
        .filter(|lines| !lines.is_empty())
        .map(|lines| lines.join("\n"));

    let names =
        |nodes: &[usize]| Vec::from_iter(nodes.iter().map(|&node| table.nodes[node].clone()));
    let per_node = made
        .iter()
        .map(|(&node, Counts([inserted, updated, deleted]))| {
            (
                table.nodes[node].clone(),
                json!({ "inserted": inserted, "updated": updated, "deleted": deleted }),
            )
        });
    let mut reasons = BTreeMap::<_, u64>::new();
    skips(work).for_each(|skip| *reasons.entry(skip.reason.kind).or_default() += 1);
    let report = ending.files.iter().find(|(what, _)| *what == "report");
    let mut outcome = Outcome::new(verdict.clone(), Vec::from_iter(paragraphs).join("\n\n"))
        .with_summary(json!({
            "table": table.name.to_string(),
            "dry_run": !writes,
            "repaired_rows": written,
            "already_repaired_rows": already,
            "skipped_rows": skipped,
            "skip_reasons": reasons,
            "differing_rows": ending.remaining,
            "more_remains": ending.more_remains,
            "nodes": Value::Object(per_node.collect()),
            "committed_nodes": names(&ending.done.committed),
            "undo_file": ending.done.undo,
            "repair_report_file": report.map(|(_, path)| path),
        }));
    outcome.phrases = [vec![headline], closing].concat();
    outcome.files = ending
        .done
        .undo
        .into_iter()
        .chain(ending.files.into_iter().map(|(_, path)| path))
        .collect();
    outcome.tables.push(TableVerdict {
        table: table.name.to_string(),
        verdict,
        differing_rows: ending.remaining.unwrap_or(written + skipped),
        duration: elapsed,
    });
    outcome
}

/// In ACE's words.
fn dry_run(work: &Work, options: &Options, made: &BTreeMap<usize, Counts>) -> Vec<String> {
    let mut lines = vec![format!(
        "######## DRY RUN for table {} ########",
        work.table.name
    )];
    for (&node, Counts([inserts, updates, deletes])) in made {
        let writes = match options.allowed {
            Allowed::Inserts => format!("INSERT {inserts} rows"),
            Allowed::Upserts => format!("UPSERT {} rows", inserts + updates),
            Allowed::All => format!(
                "UPSERT {} rows and DELETE {deletes} rows",
                inserts + updates
            ),
        };
        lines.push(format!(
            "Node {}: Would attempt to {writes}.",
            work.table.nodes[node]
        ));
        let mut usage = BTreeMap::<_, u64>::new();
        for step in work
            .changes
            .pending()
            .filter(|c| c.node() == node)
            .filter_map(|c| c.step)
        {
            *usage.entry(&work.changes.steps[step as usize]).or_default() += 1;
        }
        if !usage.is_empty() {
            let usage = usage.iter().map(|(rule, count)| format!("{rule}={count}"));
            lines.push(format!(
                "  Rule usage: {}",
                Vec::from_iter(usage).join(", ")
            ));
        }
    }
    lines.push("######## END DRY RUN ########".to_owned());
    lines
}

/// Per node and reason, the number of rows and their first keys.
fn skipped_rows(work: &Work) -> Vec<String> {
    let mut groups: Vec<(Option<usize>, &Reason, u64, Vec<String>)> = Vec::new();
    for skip in skips(work) {
        let node = skip.change.map(Change::node);
        let at = groups
            .iter()
            .position(|group| (group.0, group.1) == (node, skip.reason))
            .unwrap_or_else(|| {
                groups.push((node, skip.reason, 0, Vec::new()));
                groups.len() - 1
            });
        groups[at].2 += 1;
        if groups[at].3.len() < SHOWN_KEYS {
            let key: String = key_text(work, skip.row, ", ")
                .chars()
                .take(SHOWN_CHARACTERS)
                .collect();
            groups[at].3.push(if work.table.key.len() == 1 {
                key
            } else {
                format!("({key})")
            });
        }
    }
    let label = match work.table.key_names().join(", ") {
        none if none.is_empty() => "row".to_owned(),
        names => names,
    };
    let describe = |(node, reason, count, keys): (Option<usize>, &Reason, u64, Vec<String>)| {
        let place = node
            .map(|node| format!(" on {}", work.table.nodes[node]))
            .unwrap_or_default();
        let more = if count > keys.len() as u64 {
            ", …"
        } else {
            ""
        };
        let keys = keys.join(", ").replace('\n', "\\n");
        format!(
            "Skipped {}{place}: {}\n  {label}: {keys}{more}",
            plural(count, "row"),
            reason.text
        )
    };
    groups.into_iter().map(describe).collect()
}
