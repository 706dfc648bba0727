//! Dying at each hand-over of a drain. A lock on the next thing that it writes holds it there.

use super::*;

#[test]
fn after_a_kill_at_any_hand_over_the_next_run_is_right() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 3000);
    cli.write("pgparity.yaml", "mtree: {cdc: {cdc_flush_batch_size: 20}}");
    let (marks, state) = (ours(&n1, "marks"), ours(&n1, "state"));
    let hand_overs = [
        format!("lock table {marks} in share mode"),
        format!("lock table {state} in share mode"),
        format!("lock table {} in share mode", ours(&n1, "leaves")),
        format!("lock table {} in share mode", ours(&n1, "groups")),
    ];
    for (round, lock) in hand_overs.iter().enumerate() {
        for signal in ["SIGKILL", "SIGINT"] {
            n1.sql(&format!(
                "update t set v = v + 1, id = -id where abs(id) % 40 = {round}"
            ));
            let mut holder = n1.begin(lock);
            let run = cli.spawn(&["mtree", "table-diff", "t"]);
            n1.wait_for_blocked();
            run.signal(signal);
            assert_ne!(run.wait().code, Some(0));
            holder.sql("rollback");
            assert!(n1.holds(&slot(&format!(
                "confirmed_flush_lsn <= (select checkpoint from {state})"
            ))));
            assert_eq!(
                reported(&diff(&cli)),
                oracle::differing(&n1, &n2, "t"),
                "{signal} at {lock}"
            );
        }
    }
    assert_fresh(&cli, &[&n1, &n2]);
}

#[test]
fn a_kill_between_two_flushes_of_one_transaction_loses_none_of_it() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 10);
    cli.write("pgparity.yaml", "mtree: {cdc: {cdc_flush_batch_size: 20}}");
    n1.sql(
        "create function stall() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(1); return new; end';
         create trigger stall before insert on pgparity.pgparity_marks for each row
             when (new.key ->> 'id' = '60') execute function stall()",
    );
    n1.sql("insert into t select g, g from generate_series(11, 110) g");
    let mut holder = n1.begin("select pg_advisory_xact_lock(1)");
    let run = cli.spawn(&["mtree", "table-diff", "t"]);
    n1.wait_for_blocked();
    assert_eq!(n1.count("pgparity.pgparity_marks"), 40);
    run.signal("SIGKILL");
    run.wait();
    holder.sql("rollback");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 100);
}

#[test]
fn a_slot_that_dies_half_made_is_made_again() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 100);
    let name = n1.value(&slot("slot_name"));
    n1.sql(&format!("select pg_drop_replication_slot('{name}')"));
    let mut open = n1.begin("delete from t where id = 1");
    let mut maker = n1.session();
    maker.start(&format!(
        "select pg_create_logical_replication_slot('{name}', 'pgoutput')"
    ));
    n1.wait_for_blocked();

    let run = cli.spawn(&["mtree", "table-diff", "t"]);
    wait_until("the diff finds the slot in use", || {
        n1.server().log().contains("is active for PID")
    });
    n1.sql(&slot("pg_cancel_backend(active_pid)"));
    maker.finish().unwrap_err();
    open.sql("commit");
    assert_eq!(run.wait().differing(), 1);
}

#[test]
fn a_kill_between_the_checkpoint_and_the_slots_advance_costs_no_rebuild() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 100);
    let name = n1.value(&slot("slot_name"));
    n1.sql(&format!(
        "select pg_copy_logical_replication_slot('{name}', 'earlier')"
    ));
    n1.sql("delete from t where id = 1");
    cli.run(&["mtree", "update", "t"]).exits(0);
    // The slot is put back where such a kill would have left it.
    n1.sql(&format!("select pg_drop_replication_slot('{name}'), pg_copy_logical_replication_slot('earlier', '{name}')"));
    n1.sql("delete from t where id = 2");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 2);
}
