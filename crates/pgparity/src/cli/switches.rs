//! Switches with a value, such as `--dry-run=false`, which scripts written for ACE have.
//!
//! They are respelled before clap reads them: were it to take the value, every switch would show
//! one in the help, and one that is off would still conflict with others.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

/// The arguments with `--switch` for each `--switch=true`, and nothing for a `--switch=false`.
pub fn respelled(root: &Command, given: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut command, mut plain) = (root, Vec::new());
    for argument in given {
        command = command.find_subcommand(&argument).unwrap_or(command);
        let switch = argument.to_str().and_then(|text| {
            let (name, value) = text.split_once('=')?;
            let mut flags = command.get_arguments().chain(root.get_arguments());
            let flag = flags.find(|flag| is_switch(flag) && is_named(flag, name))?;
            Some((flag, name, boolean(value)?))
        });
        match switch {
            Some((flag, name, on)) => {
                plain.retain(|earlier: &OsString| {
                    !earlier.to_str().is_some_and(|e| is_named(flag, e))
                });
                plain.extend(on.then(|| name.into()));
            }
            None => plain.push(argument),
        }
    }
    plain
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

fn is_named(flag: &Arg, name: &str) -> bool {
    flag.get_long()
        .is_some_and(|long| name == format!("--{long}"))
        || flag
            .get_short()
            .is_some_and(|short| name == format!("-{short}"))
}

/// Go's spellings.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_switches_lose_their_value_and_the_last_mention_stands() {
        for (given, plain) in [
            (
                "mtree build t --analyse=true -w=T",
                "mtree build t --analyse -w",
            ),
            (
                "table-repair t --dry-run=false --json=1",
                "table-repair t --json",
            ),
            (
                "table-repair -t t --fire-triggers=0 -y=f -y=t",
                "table-repair t -y",
            ),
            (
                "table-diff t --table-filter=true -M=1",
                "table-diff t --table-filter=true -M=1",
            ),
            (
                "table-repair t --dry-run=yes",
                "table-repair t --dry-run=yes",
            ),
        ] {
            let respelled = respelled(&crate::cli::command(), given.split(' ').map(Into::into));
            assert_eq!(respelled, Vec::from_iter(plain.split(' ')));
        }
    }
}
