//! The manual's links lead somewhere, and its commands are ones that the binary takes.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Every page of the manual, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folders = ["", "docs", "docs/commands", "docs/guides", "docs/reference"];
    let files = folders
        .iter()
        .flat_map(|folder| root.join(folder).read_dir().unwrap());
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
fn every_example_command_parses() {
    let mut examples = 0;
    for (page, text) in pages() {
        for line in text.replace("\\\n", "").lines() {
            let Some(arguments) = line.trim_start().strip_prefix("$ pgparity ") else {
                continue;
            };
            let arguments = arguments.split(" | ").next().unwrap();
            let words = Command::new("sh")
                .args(["-fc", &format!(r"printf '%s\n' pgparity {arguments}")])
                .output();
            let words = String::from_utf8(words.unwrap().stdout).unwrap();
            if let Err(error) = pgparity::cli::command().try_get_matches_from(words.lines()) {
                panic!("{}: {line}\n{error}", page.display());
            }
            examples += 1;
        }
    }
    assert!(examples > 20);
}
