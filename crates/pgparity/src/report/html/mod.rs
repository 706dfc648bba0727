//! The web page of a run: one file that needs nothing else. Its data goes in as JSON, which the
//! script in `web/report` shows only ever as text.

mod histogram;
mod row;
mod section;

use std::path::{Path, PathBuf};

use askama::Template;
use serde::Serialize;

pub use section::Sections;

use super::manifest::{Manifest, Object, Replication};
use super::terminal;
use crate::compare::Comparison;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::files::{self, NewFile};

const STYLE: &str = include_str!("../../../web/report/report.css");

/// Plain scripts that share one scope, in the order in which they need each other.
const SCRIPTS: [&str; 6] = [
    include_str!("../../../web/report/dom.js"),
    include_str!("../../../web/report/marks.js"),
    include_str!("../../../web/report/charts.js"),
    include_str!("../../../web/report/plan.js"),
    include_str!("../../../web/report/differences.js"),
    include_str!("../../../web/report/main.js"),
];

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    verdict: &'a str,
    headline: &'a str,
    time: String,
    replication: &'a [Replication],
    skipped_kinds: &'a [String],
    data: Data<'a>,
    /// Lets the page's own script and style run, and nothing else.
    nonce: String,
}

/// `types.d.ts` describes this to the script.
#[derive(Serialize)]
struct Data<'a> {
    nodes: &'a [String],
    objects: &'a [Object],
    sections: &'a Sections,
    /// The arguments that say what to repair, if anything can be.
    repair: Option<Vec<String>>,
}

/// Writes the page of one table, named like its diff file if it has one.
pub fn table(
    cx: &Context,
    comparison: &Comparison,
    objects: &[Object],
    diff_file: Option<&Path>,
) -> Result<PathBuf> {
    let (name, routes) = (&comparison.table.name, &comparison.table.replication.routes);
    let mut sections = Sections::default();
    sections.add(comparison)?;
    let repair = |file: &Path| {
        let file = file.to_string_lossy();
        ["table-repair", &name.to_string(), "--diff-file", &file]
            .map(String::from)
            .into()
    };
    let stem = match diff_file.and_then(Path::file_stem) {
        Some(stem) => stem.to_string_lossy().into_owned(),
        None => {
            let [schema, table] = [&name.schema, &name.table].map(|part| files::name_part(part));
            format!("{schema}_{table}_report-{}", files::timestamp())
        }
    };
    let page = Page {
        verdict: comparison.verdict.word(),
        headline: &terminal::headline(comparison),
        time: comparison.started.to_string(),
        replication: &Vec::from_iter(routes.iter().map(|route| Replication::from(&route.link))),
        skipped_kinds: &[],
        data: Data {
            nodes: &comparison.table.nodes,
            objects,
            sections: &sections,
            repair: diff_file
                .filter(|_| comparison.table.masked.is_empty())
                .map(repair),
        },
        nonce: uuid::Uuid::new_v4().to_string(),
    };
    page.write(cx, &stem)
}

/// Writes the page of a run over many objects.
pub fn run(
    cx: &Context,
    manifest: &Manifest,
    manifest_file: &Path,
    headline: &str,
    sections: &Sections,
    stem: &str,
) -> Result<PathBuf> {
    let repair = [
        "database-repair",
        "--manifest",
        &manifest_file.to_string_lossy(),
    ]
    .map(String::from);
    let page = Page {
        verdict: &manifest.verdict,
        headline,
        time: manifest.start_time.clone(),
        replication: &manifest.replication,
        skipped_kinds: &manifest.skipped_kinds,
        data: Data {
            nodes: &manifest.nodes,
            objects: &manifest.objects,
            sections,
            repair: Some(repair.into()),
        },
        nonce: uuid::Uuid::new_v4().to_string(),
    };
    page.write(cx, stem)
}

impl Page<'_> {
    fn write(&self, cx: &Context, stem: &str) -> Result<PathBuf> {
        let mut file = NewFile::create(&cx.out_dir)?;
        self.write_into(&mut file).map_err(|e| file.failed(e))?;
        file.finish(stem, "html")
    }

    /// The answer, and the rest of the terminal's first line.
    fn heading(&self) -> (&str, String) {
        let (answer, rest) = self
            .headline
            .split_once("  ")
            .unwrap_or((self.headline, ""));
        let (rest, time) = rest.rsplit_once("  (").unwrap_or((rest, ""));
        (
            answer,
            format!("{}  {}", rest, time.trim_end_matches(')')).replace("  ", " · "),
        )
    }

    /// The start to the second, as `2025-03-09 10:00:00 UTC`.
    fn started(&self) -> String {
        let time = self.time.split(['.', 'Z']).next().unwrap_or_default();
        format!("{} UTC", time.replace('T', " "))
    }

    /// Without a `<`, nothing in the data can end its element or start a comment.
    fn json(&self) -> Result<String> {
        let json =
            serde_json::to_string(&self.data).map_err(|e| Error::io("write", "the report", e))?;
        Ok(json.replace('<', "\\u003c"))
    }
}
