//! What is printed where, and the exit status.

use std::fs::File;
use std::process::Stdio;

use sandbox::cli;
use sandbox::testing::on_all;

use crate::drifted;

#[test]
fn json_gives_the_verdict_and_files_and_also_any_error() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let output = cli
        .run(&["table-diff", "t", "--json", "--out-dir", "a/b"])
        .exits(1);
    let summary = output.json();
    assert_eq!(
        (
            summary["verdict"].as_str(),
            summary["differing_rows"].as_u64()
        ),
        (Some("different"), Some(3))
    );
    assert_eq!(
        cli.dir().join(summary["files"][0].as_str().unwrap()),
        output.files[0]
    );
    assert!(output.files[0].starts_with(cli.dir().join("a/b")));

    for (args, cause) in [
        (["table-diff", "absent", "--json"], "absent"),
        (["table-diff", "--odd", "--json"], "--odd"),
    ] {
        let output = cli.run(&args).exits(2);
        assert_eq!(output.json()["verdict"], "unknown");
        assert!(output.json()["error"].as_str().unwrap().contains(cause));
        assert!(output.stderr.starts_with("error: "), "{output}");
    }
}

#[test]
fn exit_zero_covers_differences_and_never_errors() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    cli.run(&["table-diff", "t", "--exit-zero"])
        .exits(0)
        .says("DO NOT MATCH");
    cli.run(&["table-diff", "absent", "--exit-zero"]).exits(2);
    cli.run(&["table-diff", "t", "--exit-zero", "--odd"])
        .exits(2);
    cli.run_bare(&[]).exits(2).says("Usage");
    cli.run_bare(&["-V"])
        .exits(0)
        .says(env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_phrases_of_ace_reach_a_script_that_reads_either_stream_and_once_one_that_reads_both() {
    let [n1, n2] = drifted();
    let (cli, phrase) = (cli![n1, n2], "✘ TABLES DO NOT MATCH");
    let output = cli.run(&["table-diff", "t", "--quiet"]);
    assert!(output.stdout.starts_with(phrase));
    assert!(
        output.stderr.contains(&format!(" INFO {phrase}")),
        "{output}"
    );

    let log = File::create(cli.dir().join("log")).unwrap();
    let mut both = cli.command(&[
        "table-diff",
        "t",
        "--node",
        &n1.node_argument(),
        "--node",
        &n2.node_argument(),
    ]);
    both.stdout(log.try_clone().unwrap())
        .stderr(log)
        .status()
        .unwrap();
    assert_eq!(
        std::fs::read_to_string(cli.dir().join("log"))
            .unwrap()
            .matches(phrase)
            .count(),
        1
    );
}

#[test]
fn a_closed_pipe_keeps_the_status_of_the_verdict_and_a_lost_result_does_not() {
    let [n1, n2] = drifted();
    let cli = cli![];
    let status = |stdout: Stdio, stderr: Stdio| {
        let mut command = cli.command(&[
            "table-diff",
            "t",
            "--node",
            &n1.node_argument(),
            "--node",
            &n2.node_argument(),
        ]);
        command
            .stdout(stdout)
            .stderr(stderr)
            .status()
            .unwrap()
            .code()
    };
    let closed = || std::io::pipe().unwrap().1.into();
    assert_eq!(status(closed(), closed()), Some(1));
    if cfg!(target_os = "linux") {
        assert_eq!(
            status(File::create("/dev/full").unwrap().into(), closed()),
            Some(2)
        );
    }
}

#[test]
fn text_from_a_node_or_an_argument_cannot_steer_the_terminal() {
    let [n1, n2] = drifted();
    n2.sql("update t set v = E'\\x1b[2J' where id = 1");
    let cli = cli![n1, n2];
    cli.run(&["table-diff", "t"])
        .exits(1)
        .says("[2J")
        .never_says("\x1b");
    cli.run(&["table-diff", "\x1b[2J", "-v"])
        .exits(2)
        .says("[2J")
        .never_says("\x1b");
    cli.run_bare(&["tasks"]).says("[2J").never_says("\x1b");
}

#[test]
fn a_signal_cancels_the_queries_and_the_verdict_is_unknown() {
    let [n1, n2] = drifted();
    on_all([&n1, &n2], "create view slow as select pg_sleep(600)::text");
    let asleep = "select count(*) > 0 from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    let cli = cli![n1, n2];
    for signal in ["SIGINT", "SIGTERM"] {
        let running = cli.spawn(&["table-diff", "slow", "--exit-zero"]);
        n1.wait_for(asleep);
        running.signal(signal);
        running.wait().exits(2).says("cancelled");
        n1.wait_for(&asleep.replace('>', "="));
    }
}

#[test]
fn a_second_signal_ends_a_command_that_cannot_be_cancelled() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let node = |name| {
        format!(
            "{name}=host=127.0.0.1 port={} connect_timeout=600",
            silent.local_addr().unwrap().port()
        )
    };
    let cli = cli![];
    let mut running = cli.spawn(&[
        "table-diff",
        "t",
        "--node",
        &node("a"),
        "--node",
        &node("b"),
    ]);
    let _connecting = silent.accept().unwrap();
    running.signal("SIGINT");
    // Two signals that arrive at once, on two threads, can each be taken for the first.
    sandbox::testing::wait_until("the end of the command", || {
        running.signal("SIGTERM");
        !running.is_running()
    });
    running.wait().exits(2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_shows_progress_unless_quiet() {
    let [n1, n2] = drifted();
    on_all([&n1, &n2], "create view slow as select pg_sleep(0.8)::text");
    let cli = cli![];
    let screen = |flags: &str| {
        let [a, b] = [&n1, &n2].map(|node| node.node_argument());
        let line = format!("\"$BINARY\" table-diff slow {flags} --node '{a}' --node '{b}'");
        let mut script = std::process::Command::new("script");
        script
            .args(["-qec", &line, "/dev/null"])
            .current_dir(cli.dir())
            .env("HOME", cli.home());
        let output = script
            .env("TERM", "xterm")
            .env("BINARY", env!("CARGO_BIN_EXE_pgparity"))
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let (shown, quiet) = (screen(""), screen("-q"));
    assert!(
        shown.contains(" [") && shown.contains("\x1b[2K"),
        "{shown:?}"
    );
    assert_eq!(shown.matches("TABLES MATCH").count(), 1);
    assert!(quiet.starts_with("✔ TABLES MATCH"), "{quiet:?}");
}

#[test]
fn man_pages_and_completions_cover_the_commands() {
    let cli = cli![];
    let pages = cli.run(&["generate", "man", "man"]).exits(0);
    let page = std::fs::read_to_string(pages.file("pgparity-table-diff", ".1")).unwrap();
    assert!(page.contains("table\\-filter") && page.contains("every"));
    cli.run(&["generate", "completions", "bash"])
        .exits(0)
        .says("--table-filter");
}
