//! The settings file.

use std::os::unix::fs::PermissionsExt;

use pgparity::config::Settings;
use sandbox::cli;
use sandbox::testing::Cli;

use crate::drifted;

fn limit(rows: u64) -> String {
    format!("table_diff:\n  max_diff_rows: {rows}\n")
}

fn limit_in_force(cli: &Cli, more: &[&str]) -> u64 {
    let output = cli
        .run(&[&["table-diff", "t", "--json"], more].concat())
        .exits(1);
    output.json()["diff_summary"]["max_diff_rows"]
        .as_u64()
        .unwrap()
}

#[test]
fn settings_come_from_the_first_place_that_has_them() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2].env("ACE_CONFIG", "named-ace.yaml");
    assert_eq!(limit_in_force(&cli, &[]), 1_000_000);
    let home = |path| cli.home().join(path).to_str().unwrap().to_owned();
    let places = [
        &home(".config/ace/ace.yaml"),
        "ace.yaml",
        "named-ace.yaml",
        &home(".config/pgparity/pgparity.yaml"),
        "pgparity.yaml",
    ];
    for (rows, place) in (10..).zip(places) {
        cli.write(place, limit(rows));
        assert_eq!(limit_in_force(&cli, &[]), rows, "{place}");
    }
    let cli = cli.env("PGPARITY_CONFIG", "ace.yaml");
    assert_eq!(limit_in_force(&cli, &[]), 11);
    assert_eq!(limit_in_force(&cli, &["--config", "named-ace.yaml"]), 12);
    assert_eq!(limit_in_force(&cli, &["--max-diff-rows", "5"]), 5);
    cli.run(&["table-diff", "t", "--config", "absent.yaml"])
        .exits(2)
        .says("cannot read absent.yaml");
}

#[test]
fn an_unknown_key_is_named_and_the_needless_keys_of_ace_are_not() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let needless = "debug_mode: false\nauto_repair_config: {enabled: false}\n\
                    mtree: {diff: {block_size: 1000}}\ntable_diff:\n  diff_block_size: 1000\n";
    cli.write("ace.yaml", format!("{needless}  max_dif_rows: 1\n"));
    let output = cli
        .run(&["table-diff", "t"])
        .says("unknown setting table_diff.max_dif_rows");
    assert_eq!(
        (output.stderr.matches("unknown").count(), output.differing()),
        (1, 3)
    );
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    for text in [
        "\u{feff}table_diff:\r\n  max_diff_rows: 7\r\n",
        "---\ntable_diff:  \n    max_diff_rows:\t7  # few\n\n\n",
        "table_diff: {max_diff_rows: \"7\"}",
        "default_cluster:\nmtree:\nschedule_jobs:\ntable_diff:\n  max_connections: ~\n  max_diff_rows: 7",
        r#"{"table_diff": {"max_diff_rows": 7}}"#,
    ] {
        cli.write("pgparity.yaml", text);
        assert_eq!(limit_in_force(&cli, &[]), 7, "{text:?}");
    }
    for empty in ["", "# nothing\n"] {
        cli.write("pgparity.yaml", empty);
        assert_eq!(limit_in_force(&cli, &[]), 1_000_000);
    }
}

#[test]
fn many_jobs_can_share_one_anchor() {
    let job = |n| format!("- {{name: job{n}, args: *args}}\n");
    let jobs = String::from_iter((1..500).map(job));
    let text = format!("schedule_jobs:\n- {{name: job0, args: &args {{output: html}}}}\n{jobs}");
    let (settings, _) = Settings::parse(&text).unwrap();
    assert_eq!(settings.schedule_jobs[499].args["output"], "html");
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_without_its_secrets() {
    let cli = cli![];
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    for (text, cause) in [
        (
            "webhook: {url: secret}\ntable_diff: {max_diff_rows: many}".into(),
            "line 2",
        ),
        ("table_diff: {max_diff_rows: -1}".into(), "line 1"),
        ("server: {max_concurrent_jobs: 0}".into(), "nonzero"),
        ("default_cluster: a\ndefault_cluster: b".into(), "duplicate"),
        (format!("a: {}", "[".repeat(100_000)), "pgparity.yaml"),
        (
            format!("a0: &a0 x\n{bomb}schedule_jobs: [{{args: {{a: *a29}}}}]"),
            "pgparity.yaml",
        ),
        (
            format!("a: {}{}", "[".repeat(64), "]".repeat(64)),
            "limited to 64 levels",
        ),
        (
            format!(
                "a: &a {}\nserver: {{allowed_common_names: [{}]}}",
                "a".repeat(1 << 16),
                "*a, ".repeat(1024)
            ),
            "and 64 MiB, with aliases expanded",
        ),
    ] {
        cli.write("pgparity.yaml", text);
        cli.run(&["tasks"])
            .exits(2)
            .says(cause)
            .never_says("secret");
    }
    cli.write("pgparity.yaml", b"\xff\xfea\0");
    cli.run(&["tasks"]).exits(2).says("save the file as UTF-8");
}

#[test]
fn config_init_writes_every_default_and_replaces_a_file_only_when_forced() {
    let cli = cli![];
    let file = cli.run(&["config", "init"]).exits(0).files.remove(0);
    let text = std::fs::read_to_string(&file).unwrap();
    assert_eq!(
        Settings::parse(&text).unwrap(),
        (Settings::default(), vec![])
    );
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(cli.run(&["config", "init", "-z"]).stdout, text);

    cli.write("pgparity.yaml", "mine: [");
    cli.run(&["config", "init"])
        .exits(2)
        .says("pgparity.yaml exists")
        .says("--force");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "mine: [");
    cli.run(&["config", "init", "-x"]).exits(0);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
    cli.run(&["config", "init", "-p", "new/ace.yaml"])
        .exits(0)
        .file("ace", ".yaml");
}

#[test]
fn cluster_init_writes_a_service_file_that_describes_a_cluster() {
    let cli = cli![];
    cli.run(&["cluster", "init"])
        .exits(0)
        .file("pg_service", ".conf");
    cli.run(&["table-diff", "shop", "t", "-n", "north"])
        .exits(2)
        .says("the nodes are: east, west");
}
