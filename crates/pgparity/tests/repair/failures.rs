//! What is left when a repair is refused, killed or cut off.

use std::time::{Duration, Instant};

use sandbox::Options;
use sandbox::testing::*;

use crate::*;

fn wait_for_disconnect(node: &Db) {
    node.wait_for(
        "select count(*) = 0 from pg_stat_activity
         where datname = current_database() and application_name = 'pgparity'",
    );
}

fn undo_files(cli: &Cli) -> Vec<String> {
    let days = std::fs::read_dir(cli.dir().join("reports"))
        .into_iter()
        .flatten();
    let files = days.flat_map(|day| std::fs::read_dir(day.unwrap().path()).unwrap());
    let paths = files.map(|file| file.unwrap().path().to_str().unwrap().to_owned());
    paths.filter(|path| path.contains("_undo_")).collect()
}

#[test]
fn a_kill_at_any_point_leaves_each_node_repaired_or_untouched() {
    let [n1, n2, n3] = filled(nodes(), T, ["", "", ""]);
    n1.sql("insert into t select g, 'new' from generate_series(1, 600) g");
    on_all(
        [&n2, &n3],
        "insert into t select g, 'old' from generate_series(300, 900) g",
    );
    let (repaired, untouched) = (rows(&n1), rows(&n2));
    let cli = cli![n1, n2, n3];
    let (file, started) = (diff(&cli), Instant::now());
    let output = repair(&cli, &file, &["-r", "n1"]).exits(0);
    let whole = started.elapsed();
    undo(&cli, &output).exits(0);
    for twelfth in 1..=12 {
        std::fs::remove_dir_all(cli.dir().join("reports")).ok();
        let running = cli.spawn(&["table-repair", "t", "-f", &file, "-r", "n1"]);
        std::thread::sleep((whole * twelfth / 12).min(Duration::from_secs(1)));
        running.signal("SIGKILL");
        drop(running);
        [&n2, &n3].into_iter().for_each(wait_for_disconnect);
        let states = [&n2, &n3].map(rows);
        assert!(
            states
                .iter()
                .all(|state| [&repaired, &untouched].contains(&state))
        );
        if states.contains(&repaired) {
            cli.run(&["table-repair", "t", "--undo", &undo_files(&cli)[0]])
                .exits(0);
            assert!([&n2, &n3].map(rows).iter().all(|state| *state == untouched));
        }
    }
}

#[test]
fn an_interrupt_or_a_kill_in_mid_write_leaves_nothing() {
    for signal in ["SIGINT", "SIGKILL"] {
        let [n1, n2] = drifted();
        let cli = cli![n1, n2];
        let (file, hold) = (diff(&cli), hold_writes(&n2));
        let running = cli.spawn(&["table-repair", "t", "-f", &file, "-r", "n1"]);
        n2.wait_for_blocked();
        running.signal(signal);
        running.wait();
        drop(hold);
        wait_for_disconnect(&n2);
        assert_eq!(rows(&n2), "(2,x) (3,c) (4,d)");
    }
}

#[test]
fn a_second_run_finishes_a_killed_repair_that_preserves_origins() {
    let [n1, n2] = drifted();
    n1.sql("insert into t values (5, 'e')");
    let (cli, hold) = (cli![n1.named("first"), n2], hold_writes(&n2));
    n2.sql(
        "drop trigger hold on t;
         create trigger hold after insert on t for each row when (new.id = 5) execute function hold();
         alter table t enable always trigger hold",
    );
    let arguments = [
        "table-repair",
        "t",
        "-f",
        &diff(&cli),
        "-r",
        "first",
        "--preserve-origin",
    ];
    let running = cli.spawn(&arguments);
    n2.wait_for_blocked();
    running.signal("SIGKILL");
    drop((running, hold));
    wait_for_disconnect(&n2);
    assert_eq!(
        (rows(&n2).as_str(), undo_files(&cli).len()),
        ("(1,a) (2,b) (4,d)", 1)
    );
    cli.run(&arguments).exits(0);
    assert_eq!(rows(&n2), rows(&n1));
}

#[test]
fn a_refusal_on_one_target_leaves_every_target_untouched() {
    let [n1, n2, n3] = filled(nodes(), T, ["(1, 'secret')", "", ""]);
    n3.sql("alter table t add check (length(v) < 3)");
    let cli = cli![n1, n2, n3];
    repair_from_n1(&cli)
        .exits(2)
        .says("n3: ")
        .says("t_v_check")
        .says("no node was written")
        .never_says("secret");
    assert_eq!(
        ([&n2, &n3].map(rows), undo_files(&cli).len()),
        (["", ""].map(String::from), 0)
    );
}

#[test]
fn a_failure_between_commits_says_which_nodes_were_committed() {
    let [n1, _, n3] = filled(nodes(), T, ["(1, 'a')", "", ""]);
    // Its commit waits for a standby that never comes.
    let waiting = Options::default()
        .set("synchronous_standby_names", "absent")
        .set("synchronous_commit", "local");
    let [n2] = filled(own_nodes([&waiting]).map(|node| node.named("n2")), T, [""]);
    let cli = cli![n1, n2, n3];
    let file = diff(&cli);
    n2.sql(&format!(
        "alter database {} set synchronous_commit = on",
        n2.dbname()
    ));
    let running = cli.spawn(&["table-repair", "t", "-f", &file, "-r", "n1"]);
    let waiter = "from pg_stat_activity where wait_event = 'SyncRep'";
    n2.wait_for(&format!("select count(*) = 1 {waiter}"));
    assert_eq!(undo_files(&cli).len(), 1);
    n3.sql("select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = current_database() and backend_xid is not null");
    n2.sql(&format!("select pg_cancel_backend(pid) {waiter}"));
    running
        .wait()
        .exits(2)
        .says("n2 was committed")
        .says("n3 lost its connection")
        .says("Undo file written");
    assert_eq!([&n2, &n3].map(rows), ["(1,a)", ""]);
}

#[test]
fn a_role_is_told_what_it_must_be_granted() {
    let [n1, n2] = drifted();
    let role = format!("{}_mender", n2.dbname());
    n2.sql(&format!(
        "create role {role} login; grant select on t to {role}"
    ));
    let cli = cli![n1, n2.as_user(&role)];
    let file = diff(&cli);
    repair(&cli, &file, &["-r", "n1", "-y"]).exits(0);
    repair(&cli, &file, &["-r", "n1", "-t"])
        .exits(2)
        .says("needs SELECT, INSERT, UPDATE and DELETE");
    n2.sql(&format!("grant all on t to {role}"));
    let output = repair(&cli, &file, &["-r", "n1"])
        .exits(2)
        .says("session_replication_role");
    let grant = format!("GRANT SET ON PARAMETER session_replication_role TO \"{role}\"");
    if n2.major() < 15 {
        output.says("as a superuser");
        repair(&cli, &file, &["-r", "n1", "-t"]).exits(0);
        return;
    }
    output.says(&grant);
    n2.sql(&grant);
    repair(&cli, &file, &["-r", "n1"]).exits(0);
}
