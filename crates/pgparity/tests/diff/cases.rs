use sandbox::testing::cases::{self, Group};

use crate::support::*;

fn scan_finds_the_drift_in(group: Group) {
    cases::each(
        |case| case.group == group,
        |case, n1, n2| {
            let (cli, diff) = (cli![n1, n2], ["table-diff", case.table]);
            cli.run(&diff).exits(0).says("TABLES MATCH");
            case.drift(n1, n2);
            let output = cli.run(&diff).exits((case.differing > 0).into());
            assert_eq!(output.differing(), case.differing, "{output}");
        },
    );
}

#[test]
fn values_that_a_weak_hash_confuses() {
    scan_finds_the_drift_in(Group::Values);
}

#[test]
fn awkward_keys() {
    scan_finds_the_drift_in(Group::Keys);
}

#[test]
fn awkward_tables() {
    scan_finds_the_drift_in(Group::Shapes);
}

#[test]
fn changes_that_are_not_streamed() {
    scan_finds_the_drift_in(Group::Unstreamed);
}

#[test]
fn tables_that_are_hard_to_repair() {
    scan_finds_the_drift_in(Group::Repair);
}
