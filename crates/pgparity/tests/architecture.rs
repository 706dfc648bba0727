//! The source keeps to what `ARCHITECTURE.md` says about it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const MAP: &str = include_str!("../../../ARCHITECTURE.md");
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// The top-level modules, in the map's order.
fn layers() -> Vec<&'static str> {
    let table = MAP.lines().skip_while(|line| !line.starts_with("| Module"));
    let rows = table.skip(2).take_while(|line| line.starts_with('|'));
    rows.map(|row| word(&row["| `".len()..])).collect()
}

fn word(text: &str) -> &str {
    let mut words = text
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap()
}

/// Every source file of a module, as its path within `src` and its text.
fn sources() -> Vec<(String, String)> {
    let (mut pending, mut found) = (vec![PathBuf::from(SOURCE)], Vec::new());
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(SOURCE).unwrap().display().to_string();
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if name.ends_with(".rs") && name != "lib.rs" && name != "main.rs" {
            found.push((name, fs::read_to_string(path).unwrap()));
        }
    }
    found
}

/// The first segment of each path that starts with `root`, also within a `{…}` group.
fn named_after<'a>(root: &str, text: &'a str) -> Vec<&'a str> {
    let group = |rest: &'a str| match rest.strip_prefix('{') {
        Some(items) => items.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    };
    text.split(root).skip(1).flat_map(group).map(word).collect()
}

#[test]
fn the_map_lists_every_module_once() {
    let sources = sources();
    let modules = BTreeSet::from_iter(sources.iter().map(|(file, _)| word(file)));
    let mut listed = layers();
    listed.sort();
    assert_eq!(listed, Vec::from_iter(modules));
}

#[test]
fn a_module_uses_only_those_below_it() {
    let layers = layers();
    let (mut upward, mut downward) = (BTreeSet::new(), 0);
    for (file, text) in sources() {
        let own = layers.iter().position(|layer| *layer == word(&file));
        let (above, below) = layers.split_at(own.expect(&file));
        let depth = Path::new(file.trim_end_matches("/mod.rs")).iter().count();
        for root in ["crate::", &"super::".repeat(depth)] {
            for used in named_after(root, &text) {
                downward += usize::from(below[1..].contains(&used));
                // A module's unit tests say `super::` for the module itself.
                if above.contains(&used) && (root == "crate::" || !text.contains("mod tests")) {
                    upward.insert(format!("{file} uses {used}"));
                }
            }
        }
    }
    assert!(downward > 0, "no dependency was recognised");
    assert!(upward.is_empty(), "against the map's order: {upward:#?}");
}

#[test]
fn only_finished_comparisons_are_evidence() {
    let mut makers = Vec::new();
    for (file, text) in sources() {
        let types = named_after("Evidence for ", &text);
        makers.extend(types.iter().map(|name| format!("{file} {name}")));
    }
    makers.sort();
    let expected = [
        "scan/mod.rs Scanned",
        "schema/findings.rs Agreed",
        "tree/locate.rs Compared",
    ];
    assert_eq!(makers, expected);
}
