//! Writing the diff file: ACE's layout, streamed from the spooled rows.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::json_row::RowWriter;
use super::summary::pair_name;
use crate::compare::Comparison;
use crate::confirm::Differences;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::files::{self, NewFile};

pub const FORMAT_VERSION: u32 = 1;

/// Writes `<schema>_<table>_<kind>-<time>.json`. The summary comes first, so that a reader knows
/// the columns before the rows.
pub fn write(
    cx: &Context,
    comparison: &Comparison,
    summary: &Map<String, Value>,
    kind: &str,
) -> Result<PathBuf> {
    let table = &comparison.table;
    let mut file = NewFile::create(&cx.out_dir)?;
    let failed = |cause| Error::io("write to", &cx.out_dir, cause);
    let head = format!(
        "{:#}",
        json!({ "format_version": FORMAT_VERSION, "summary": summary })
    );
    file.write_all(head.strip_suffix("\n}").unwrap_or(&head).as_bytes())
        .map_err(failed)?;
    write_pairs(cx, &mut file, comparison, "diffs", &comparison.differences)?;
    if !comparison.unsettled.is_empty() {
        write_pairs(
            cx,
            &mut file,
            comparison,
            "unsettled",
            &comparison.unsettled,
        )?;
    }
    writeln!(file, "\n}}").map_err(failed)?;
    let (schema, name) = (
        files::name_part(&table.name.schema),
        files::name_part(&table.name.table),
    );
    file.finish(
        &format!("{schema}_{name}_{kind}-{}", files::timestamp()),
        "json",
    )
}

/// Writes one member of the top-level object: for each pair of nodes, each one's rows.
fn write_pairs(
    cx: &Context,
    file: &mut NewFile,
    comparison: &Comparison,
    name: &str,
    rows: &Differences,
) -> Result<()> {
    let failed = |cause| Error::io("write to", &cx.out_dir, cause);
    write!(file, ",\n  \"{name}\": {{").map_err(failed)?;
    for (at, (a, b, _)) in rows.pairs().enumerate() {
        let comma = if at == 0 { "" } else { "," };
        let pair = json!(pair_name(comparison, a, b));
        write!(file, "{comma}\n    {pair}: {{\n      \"rows\": {{").map_err(failed)?;
        for (holder, other, comma) in [(a, b, ""), (b, a, ",")] {
            let node = json!(comparison.table.nodes[holder]);
            write!(file, "{comma}\n        {node}: [").map_err(failed)?;
            let any = write_rows(cx, file, comparison, rows, holder, other)?;
            write!(file, "{}]", if any { "\n        " } else { "" }).map_err(failed)?;
        }
        write!(file, "\n      }}\n    }}").map_err(failed)?;
    }
    write!(file, "\n  }}").map_err(failed)
}

/// Writes the rows in which `holder` differs from `other`, and returns whether there were any.
fn write_rows(
    cx: &Context,
    file: &mut NewFile,
    comparison: &Comparison,
    rows: &Differences,
    holder: usize,
    other: usize,
) -> Result<bool> {
    if !rows.has_any_on(holder) {
        return Ok(false);
    }
    let writer = RowWriter::new(&comparison.table, rows.rows());
    let keyless = comparison.table.key.is_empty();
    let mut written = 0;
    rows.each(|found| {
        cx.check_cancel()?;
        if found.sides()[holder] == found.sides()[other] {
            return Ok(ControlFlow::Continue(()));
        }
        for row in found.versions(holder) {
            let room = comparison.request.limit().saturating_sub(written);
            let copies = match keyless {
                true => room.min(row.copies.saturating_sub(found.copies(other)) as u64),
                false => row.copies as u64,
            };
            let replication = &comparison.table.replication;
            let origin = row
                .stamp()
                .map(|stamp| replication.origin_name(holder, stamp.origin));
            for _ in 0..copies {
                file.write_all(if written == 0 { b"" } else { b"," })
                    .and_then(|()| writer.write(file, row, origin))
                    .map_err(|cause| file.failed(cause))?;
                written += 1;
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(written > 0)
}
