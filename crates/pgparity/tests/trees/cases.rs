//! The inputs on which tools of this kind have given wrong answers.

use sandbox::testing::*;

#[test]
fn every_case_with_a_key_gives_its_count() {
    cases::each(
        |case| case.keyed,
        |case, n1, n2| {
            let cli = cli![n1, n2];
            cli.run(&["mtree", "build", case.table]).exits(0);
            case.drift(n1, n2);
            let output = cli.run(&["mtree", "table-diff", case.table, "--json"]);
            assert_eq!(output.differing(), case.differing);
            assert_eq!(output.json()["diff_summary"]["method"], "trees");
        },
    );
}

#[test]
fn every_case_without_a_key_is_sent_to_table_diff() {
    cases::each(
        |case| !case.keyed,
        |case, n1, n2| {
            cli![n1, n2]
                .run(&["mtree", "build", case.table])
                .exits(2)
                .says("no primary key")
                .says("table-diff");
            assert_eq!(n1.count("pg_publication"), 0);
        },
    );
}
