//! Diff then repair gives equality, and undo then gives the original.

use sandbox::testing::*;

use crate::corpus::{TYPES, USER_TYPES};
use crate::*;

#[test]
fn every_case_repairs_to_equality_and_back() {
    cases::each(
        |case| case.differing > 0,
        |case, n1, n2| {
            case.drift(n1, n2);
            let cli = cli![n1, n2];
            let originals = [n1, n2].map(|node| oracle::rows(node, case.sql_table));
            let diff = cli.run(&["table-diff", case.table]).exits(1);
            let repair = [
                "table-repair",
                case.table,
                "-f",
                diff.diff_path(),
                "-r",
                "n1",
            ];
            let repaired = cli.run(&repair).exits(0);
            oracle::assert_same(n1, n2, case.sql_table);
            assert_eq!(oracle::rows(n1, case.sql_table), originals[0]);
            case.assert_after_repair(n2);
            cli.run(&[
                "table-repair",
                case.table,
                "--undo",
                repaired.file("undo", "json"),
            ])
            .exits(0);
            assert_eq!(oracle::rows(n2, case.sql_table), originals[1]);
        },
    );
}

fn literal(value: Option<&str>) -> String {
    value.map_or("null".to_owned(), |v| format!("$v${v}$v$"))
}

/// Each seed makes a table of some types of the corpus, which the seeds cover between them, under
/// one of several kinds of key. `PGPARITY_REPAIR_SEEDS` sets how many.
#[test]
fn random_tables_repair_to_equality_and_back() {
    const KEYS: [(&str, &str); 5] = [
        ("k int primary key", "N"),
        ("k text primary key", "E'k\\t\\\\' || N"),
        (
            "k numeric, l date, primary key (l, k)",
            "N / 4.0, date '2000-01-01' + N % 3",
        ),
        ("k citext primary key", "'Key' || N"),
        ("k int", "N % 3"),
    ];
    let seeds = std::env::var("PGPARITY_REPAIR_SEEDS").map_or(15, |n| n.parse().unwrap());
    let [n1, n2] = nodes();
    on_all([&n1, &n2], USER_TYPES);
    let cli = cli![n1, n2];
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        let (key, key_values) = KEYS[seed % KEYS.len()];
        let mut types: Vec<_> = TYPES.iter().skip(seed % 15).step_by(15).collect();
        types.extend([0; 2].map(|_| rng.choice(TYPES).unwrap()));
        let columns = types
            .iter()
            .enumerate()
            .map(|(at, (name, _))| format!("c{at} {name}"));
        let columns = Vec::from_iter(columns).join(", ");
        let unique = if key == "k int" { "" } else { "unique" };
        on_all(
            [&n1, &n2],
            &format!("drop table if exists t; create table t ({key}, u int {unique}, {columns})"),
        );
        for node in [&n1, &n2] {
            let mut uniques: Vec<_> = (0..24).collect();
            rng.shuffle(&mut uniques);
            let mut tuples = Vec::new();
            for (n, u) in uniques.into_iter().enumerate() {
                let pick = |(_, values): &&(_, &[&str])| {
                    literal(values.get(rng.usize(..=values.len())).copied())
                };
                let values = Vec::from_iter(types.iter().map(pick)).join(", ");
                let tuple = format!(
                    "({}, {u}, {values})",
                    key_values.replace('N', &n.to_string())
                );
                tuples.extend(vec![
                    tuple;
                    rng.usize(0..if unique.is_empty() { 4 } else { 6 })
                        .min(if unique.is_empty() { 3 } else { 1 })
                ]);
            }
            node.sql(&format!("insert into t values {}", tuples.join(", ")));
        }
        println!("seed {seed}: {key}, {columns}");
        let originals = [&n1, &n2].map(rows);
        let repaired = repair_from_n1(&cli).exits(0);
        oracle::assert_same(&n1, &n2, "t");
        undo(&cli, &repaired).exits(0);
        assert_eq!([&n1, &n2].map(rows), originals);
    }
}

#[test]
fn trees_see_a_repair() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    cli.run(&["mtree", "build", "t"]).exits(0);
    let diff = cli.run(&["mtree", "table-diff", "t"]).exits(1);
    let repaired = repair(&cli, diff.diff_path(), &["-r", "n1"]).exits(0);
    cli.run(&["mtree", "table-diff", "t"]).exits(0);
    undo(&cli, &repaired).exits(0);
    assert_eq!(cli.run(&["mtree", "table-diff", "t"]).differing(), 3);
}

#[test]
fn a_value_that_the_target_cannot_read_is_an_error_that_does_not_quote_it() {
    let [n1, n2] = pair(T, ["(1, 'secret')", ""]);
    n2.sql("alter table t alter v type int using 0");
    let output = repair_from_n1(&cli![n1, n2]).exits(2);
    output
        .says("invalid input syntax for type integer")
        .never_says("secret");
}

#[test]
fn all_of_sixteen_hundred_columns_are_written() {
    let columns = Vec::from_iter((2..=1600).map(|n| format!("c{n} smallint"))).join(", ");
    let row = |id, value: &str| format!("({id}{})", format!(", {value}").repeat(1599));
    let (ours, theirs) = (
        [row(1, "1"), row(2, "2")].join(", "),
        [row(2, "null"), row(3, "3")].join(", "),
    );
    let [n1, n2] = pair(
        &format!("create table t (id int primary key, {columns})"),
        [&ours, &theirs],
    );
    let (cli, original) = (cli![n1, n2], rows(&n2));
    let repaired = repair_from_n1(&cli).exits(0);
    assert_eq!(rows(&n2), rows(&n1));
    undo(&cli, &repaired).exits(0);
    assert_eq!(rows(&n2), original);
}

#[test]
fn more_rows_than_memory_keeps_are_repaired() {
    let [n1, n2] = pair(T, ["", ""]);
    n1.sql("insert into t select g, repeat(md5(g::text), 5) from generate_series(1, 16000) g");
    n2.sql("insert into t select g, 'old' from generate_series(8000, 20000) g");
    let cli = cli![n1, n2];
    let repaired = repair_from_n1(&cli).exits(0);
    let repaired = repaired.says("7,999 inserted, 8,001 updated, 4,000 deleted");
    oracle::assert_same(&n1, &n2, "t");
    undo(&cli, &repaired).exits(0);
    assert_eq!(
        (n2.count("t"), n2.count("t where v = 'old' and id >= 8000")),
        (12001, 12001)
    );
}

#[test]
fn columns_that_only_the_target_has_are_kept_and_restored() {
    let [n1, n2] = pair(
        "create table t (id int primary key, v text unique)",
        [
            "(1, 'a'), (2, 'b'), (4, 'd')",
            "(1, 'b'), (2, 'a'), (3, 'c')",
        ],
    );
    n2.sql("alter table t add own int default 7; update t set own = id");
    let cli = cli![n1, n2];
    let repaired = repair_from_n1(&cli).exits(0).says("The column own");
    assert_eq!(rows(&n2), "(1,a,1) (2,b,2) (4,d,7)");
    undo(&cli, &repaired).exits(0);
    assert_eq!(rows(&n2), "(1,b,1) (2,a,2) (3,c,3)");
}

#[test]
fn the_choice_of_columns_key_and_table_name_carries_over() {
    let [n1, n2] = pair(
        "create table t (id int, v text, w text)",
        [
            "(1, 'a', 'w1'), (2, 'b', 'w2')",
            "(1, 'x', 'own'), (3, 'c', 'w3')",
        ],
    );
    n2.sql("alter table t rename to u");
    let cli = cli![n1, n2];
    let file = diff_with(
        &cli,
        &["--key", "id", "--columns", "v", "--table-on", "n2=u"],
    );
    let repaired = repair(&cli, &file, &["-r", "n1"])
        .exits(1)
        .says("the diff lacks the column w");
    assert_eq!(n2.column("select u::text from u"), ["(1,a,own)"]);
    undo(&cli, &repaired).exits(0);
    assert_eq!(
        n2.column("select u::text from u order by id"),
        ["(1,x,own)", "(3,c,w3)"]
    );
}
