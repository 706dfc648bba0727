//! A scan that does not finish never says that equal tables match.

use crate::support::*;

#[test]
fn a_signal_cancels_the_queries_on_the_servers() {
    let [n1, n2] = nodes_with(SPREAD);
    let cli = cli![n1, n2];
    for signal in ["SIGINT", "SIGTERM"] {
        let logged = n1.server().log().len();
        let (_gate, running) = Gate::hold(&cli, &n1, "id > 0", &["-M", "2"]);
        running.signal(signal);
        unknown(running.wait()).says("cancelled");
        for node in [&n1, &n2] {
            node.wait_for(&format!("select count(*) = 0 from {OUR_SESSIONS}"));
        }
        let cancelled = format!(
            "{} ERROR:  canceling statement due to user request",
            n1.dbname()
        );
        assert!(n1.server().log()[logged..].contains(&cancelled));
    }
}

#[test]
fn one_failed_range_fails_the_scan() {
    let [n1, n2] = nodes_with(SPREAD);
    let cli = cli![n1, n2];
    for id in [1, 7000, 13000, 20000] {
        let filter = format!("1 / (id - {id}) is not null");
        unknown(cli.run(&diff_with(&["-M", "4", "-F", &filter]))).says("division by zero");
    }
}

#[test]
fn a_session_that_is_ended_on_the_server_gives_no_match() {
    let [n1, n2] = nodes_with(SPREAD);
    let cli = cli![n1, n2];
    for function in ["pg_terminate_backend", "pg_cancel_backend"] {
        let (gate, running) = Gate::hold(&cli, &n2, "id = 12000", &["-M", "3"]);
        gate.signal_waiters(function);
        unknown(running.wait()).says("n2");
    }
}

#[test]
fn a_lost_connection_gives_no_match() {
    let [n1, n2] = nodes_with(&stock(10));
    let (proxy, behind) = n2.proxied();
    let cli = cli![n1, behind];
    let (_gate, running) = Gate::hold(&cli, &n2, "id = 5", &[]);
    proxy.cut();
    unknown(running.wait()).says("n2");
}

#[test]
fn a_statement_timeout_gives_no_match() {
    let [n1, n2] = nodes_with(&stock(10));
    let cli = cli![n1, n2];
    cli.write("pgparity.yaml", "postgres:\n  statement_timeout: 200\n");
    unknown(cli.run(&diff_with(&["-F", "pg_sleep(60)::text = ''"]))).says("timeout");
}
