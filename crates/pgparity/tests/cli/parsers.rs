//! Damaged input gets an answer or an error, never a panic, and never has its password quoted.

use std::collections::HashSet;

use pgparity::config::Settings;
use pgparity::config::cluster::{Member, TEMPLATE};
use pgparity::name::TableName;
use pgparity::repair::Plan;
use pgparity::schema::Patterns;
use pgparity::service::fields::Fields;
use pgparity::service::kind::KINDS;
use pgparity::service::schedule::When;
use sandbox::cli;
use serde_json::json;

use crate::drifted;

/// Seeded variations on a text, each a few edits from it.
fn damaged(text: &str, count: usize) -> impl Iterator<Item = String> {
    const PIECES: &[&str] = &[
        "",
        "\n",
        "\r",
        "\t",
        " ",
        "\0",
        "'",
        "\"",
        "\\",
        "[",
        "]",
        "{",
        "}",
        ":",
        "=",
        ",",
        "/",
        "@",
        "%",
        "#",
        "&a ",
        "*",
        "-",
        "?",
        ".",
        "é",
        "\u{feff}",
        "0",
        "99999999999999999999",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    (0..count).map(move |_| {
        let mut chars = Vec::from_iter(text.chars());
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=chars.len());
            let end = (at + random.usize(..3)).min(chars.len());
            chars.splice(at..end, random.choice(PIECES).unwrap().chars());
        }
        String::from_iter(chars)
    })
}

/// Asserts that the damage reaches both sides of a parser.
#[track_caller]
fn some_pass(results: impl Iterator<Item = bool>) {
    let results = Vec::from_iter(results);
    assert!(results.contains(&true) && results.contains(&false));
}

#[test]
fn settings() {
    let template = Settings::template();
    let keys: Vec<_> = template
        .lines()
        .filter(|line| !line.contains('#'))
        .collect();
    some_pass(damaged(&keys.join("\n"), 500).map(|text| Settings::parse(&text).is_ok()));
}

#[test]
fn connection_strings() {
    for text in [
        "a=postgresql://ann:secret@host:5/db?sslmode=require",
        "a=host=h password='secret' port=5",
    ] {
        some_pass(damaged(text, 5000).map(|text| {
            let refusal = Member::parse(&text).err();
            assert!(!format!("{refusal:?}").contains("secret"), "{text:?}");
            refusal.is_none()
        }));
    }
}

#[test]
fn schedules() {
    some_pass(damaged("1h15m30.5s", 3000).map(|text| When::every(&text).is_ok()));
    some_pass(damaged("*/5 1-3,7 * JAN MON", 1000).map(|text| When::cron(&text).is_ok()));
}

#[test]
fn fields_of_every_job() {
    let values = json!([null, true, -1, 1.5, 1e300, u64::MAX, "", "7", "true", "a,b", [], [null], [["a"]], {"a": 1}]);
    for kind in KINDS.iter() {
        let pairs = kind.flags().flat_map(|flag| {
            values
                .as_array()
                .unwrap()
                .iter()
                .map(move |value| (flag, value))
        });
        some_pass(pairs.map(|(flag, value)| {
            let name = flag.get_id().to_string();
            let job = Fields::read(kind, [(name.clone(), value.clone())].into_iter().collect())
                .and_then(Fields::into_job);
            job.inspect_err(|error| assert!(error.message.contains(&name), "{error}"))
                .is_ok()
        }));
    }
}

#[test]
fn service_and_cluster_files() {
    let legacy = json!({
        "cluster_name": "shop",
        "pgedge": {"databases": [{"db_name": "app", "db_password": "secret"}]},
        "node_groups": [{"name": "east", "is_active": "on", "public_ip": "db1", "port": "5432"}],
    });
    let service = format!(
        "{}password=secret\n",
        &TEMPLATE[TEMPLATE.find("[shop]").unwrap()..]
    );
    for (name, text) in [
        ("pg_service.conf", service),
        ("shop.json", legacy.to_string()),
    ] {
        let cli = cli![];
        some_pass(damaged(&text, 100).map(|text| {
            cli.write(name, text);
            // No node has this name, so the file is read and nothing is connected to.
            let output = cli
                .run(&["table-diff", "shop", "t", "-n", "unnamed"])
                .exits(2);
            output
                .never_says("panicked")
                .never_says("secret")
                .stderr
                .contains("no node named")
        }));
    }
}

#[test]
fn plans_and_their_conditions() {
    let plan = r#"
notes: &keep {type: keep, node: east}
tables:
  public.t:
    row_overrides: [{pk: {id: 1}, action: {<<: *keep}}]
    rules:
      - when: NOT (n1.v = 'it''s' OR "west".id NOT IN (-1, 2.5)) AND n2.v IS NOT NULL
        action: {type: custom, custom_row: {v: "{{n1.v}}"}}
"#;
    let cli = cli![];
    some_pass(damaged(plan, 2000).map(|text| {
        let refusal = Plan::read(&cli.write("plan.yaml", text)).err();
        refusal
            .inspect(|error| assert!(error.message.contains("plan.yaml, line"), "{error}"))
            .is_none()
    }));
}

#[test]
fn a_skip_file_of_shown_names_matches_just_those() {
    let (cli, mut random) = (cli![], fastrand::Rng::with_seed(7));
    let mut part = || -> String {
        let letters = ['a', 'A', 'é', '.', ',', '"', ' ', '#'];
        (0..random.usize(1..4))
            .map(|_| random.choice(letters).unwrap())
            .collect()
    };
    let names = HashSet::<_>::from_iter((0..2000).map(|_| TableName {
        schema: part(),
        table: part(),
    }));
    let skipped = HashSet::from_iter(
        names
            .iter()
            .filter(|name| name.table.len() % 2 == 0)
            .cloned(),
    );
    let text = String::from_iter(
        skipped
            .iter()
            .map(|name| format!(" {name}\t\r\n\r# a comment\n")),
    );
    let mut patterns = Patterns::default();
    patterns
        .add_file(&cli.write("skip", format!("\u{feff}{text}")))
        .unwrap();
    assert_eq!(patterns.matches(names.iter()).unwrap(), skipped);
}

#[test]
fn diff_and_undo_files() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let diff = cli.run(&["table-diff", "t"]).exits(1);
    let repair = cli.run(&["table-repair", "t", "-r", "n1", "-f", diff.diff_path()]);
    for (path, flags) in [
        (diff.diff_path(), &["-r", "n1", "-f"][..]),
        (repair.file("undo", ".json"), &["--undo"]),
    ] {
        some_pass(
            damaged(&std::fs::read_to_string(path).unwrap(), 40).map(|text| {
                cli.write("damaged.json", text);
                let output = cli.run(
                    &[
                        &["table-repair", "t", "--dry-run"],
                        flags,
                        &["damaged.json"],
                    ]
                    .concat(),
                );
                output
                    .never_says("panicked")
                    .code
                    .expect("no signal ends it")
                    < 2
            }),
        );
    }
}
