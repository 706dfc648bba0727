//! The manual's links lead somewhere, and its examples run as written, against real servers.
//!
//! Each page that has a code block has a test, which takes the page's examples in order. It fails on
//! one that it neither runs nor excuses, so a new example needs a line in its page's test.

#[allow(dead_code, reason = "the service's tests use the rest")]
#[path = "../../service/certificates.rs"]
mod certificates;
mod commands;
mod guides;
mod page;
mod reference;
mod shop;

use std::path::PathBuf;

use page::{Page, examples, root};

macro_rules! tested {
    ($($page:literal => $module:ident::$test:ident,)*) => {
        const TESTED: &[&str] = &[$($page),*];
        $(#[test]
        fn $test() {
            $module::$test(&mut Page::open($page));
        })*
    };
}

tested! {
    "README.md" => guides::readme,
    "docs/guides/check-nightly-and-page.md" => guides::check_nightly_and_page,
    "docs/guides/fix-a-multi-master-conflict.md" => guides::fix_a_multi_master_conflict,
    "docs/guides/install.md" => guides::install,
    "docs/guides/recover-after-losing-a-node.md" => guides::recover_after_losing_a_node,
    "docs/guides/verify-an-upgrade.md" => guides::verify_an_upgrade,
    "docs/guides/watch-a-huge-table.md" => guides::watch_a_huge_table,
    "docs/commands/check.md" => commands::check,
    "docs/commands/cluster.md" => commands::cluster,
    "docs/commands/config.md" => commands::config,
    "docs/commands/database-diff.md" => commands::database_diff,
    "docs/commands/database-repair.md" => commands::database_repair,
    "docs/commands/demo.md" => commands::demo,
    "docs/commands/mtree.md" => commands::mtree,
    "docs/commands/repset-diff.md" => commands::repset_diff,
    "docs/commands/schema-diff.md" => commands::schema_diff,
    "docs/commands/spock-diff.md" => commands::spock_diff,
    "docs/commands/start.md" => commands::start,
    "docs/commands/table-diff.md" => commands::table_diff,
    "docs/commands/table-repair.md" => commands::table_repair,
    "docs/commands/table-rerun.md" => commands::table_rerun,
    "docs/commands/tasks.md" => commands::tasks,
    "docs/performance.md" => reference::performance,
    "docs/reference/api.md" => reference::api,
    "docs/reference/diff-file.md" => reference::diff_file,
    "docs/reference/live-clusters.md" => reference::live_clusters,
    "docs/reference/manifest.md" => reference::manifest,
    "docs/reference/monitoring.md" => reference::monitoring,
    "docs/reference/nodes.md" => reference::nodes,
    "docs/reference/privileges.md" => reference::privileges,
    "docs/reference/repair-files.md" => reference::repair_files,
    "docs/reference/repair-plans.md" => reference::repair_plans,
}

/// Every page of the manual, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "docs", "docs/commands", "docs/guides", "docs/reference"];
    let files = folders
        .iter()
        .flat_map(|folder| root().join(folder).read_dir().unwrap());
    let pages = files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|e| e == "md"));
    pages
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (page, text) in pages() {
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{}: {link}", page.display());
            if !heading.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text
                    .lines()
                    .filter(|line| line.starts_with('#'))
                    .map(anchor);
                assert!(headings.any(|h| h == heading), "{}: {link}", page.display());
            }
        }
    }
}

#[test]
fn every_page_with_an_example_has_a_test() {
    let for_contributors = ["ARCHITECTURE.md", "CONTRIBUTING.md"];
    let known = Vec::from_iter(
        TESTED
            .iter()
            .chain(&for_contributors)
            .map(|page| root().join(page)),
    );
    for (page, text) in pages() {
        assert!(
            known.contains(&page) || examples(&text).is_empty(),
            "{} has no test",
            page.display()
        );
    }
}
