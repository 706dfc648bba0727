use super::*;

const TARGET: Lsn = Lsn(1000);

/// A machine at position 100, inside transaction 7, that knows table 1 as `(v, id)` with key `id`.
fn machine(batch_size: usize, most_updates: u64) -> Machine {
    let tree = Watch {
        members: vec![1],
        key: vec!["id".into()],
        most_updates,
    };
    let mut machine = Machine::new(Lsn(100), 5, batch_size, vec![tree]);
    machine.on(Event::Begin { xid: 7 });
    machine.on(relation(1, true));
    machine
}

fn relation(id: u32, identity_is_key: bool) -> Event {
    Event::Relation {
        id,
        columns: vec![
            ("v".into(), !identity_is_key),
            ("id".into(), identity_is_key),
        ],
    }
}

fn insert(id: &str) -> Event {
    Event::Change {
        relation: 1,
        is_update: false,
        old: None,
        new: Some(Tuple::of(&["x", id])),
    }
}

fn update(old: Option<&str>, new: &str) -> Event {
    let (old, new) = (
        old.map(|id| Tuple::of(&["", id])),
        Some(Tuple::of(&["x", new])),
    );
    Event::Change {
        relation: 1,
        is_update: true,
        old,
        new,
    }
}

fn commit(end: u64) -> Event {
    Event::Commit {
        end: Lsn(end),
        time: 0,
    }
}

fn keepalive(position: u64) -> Event {
    Event::Keepalive {
        position: Lsn(position),
        wants_reply: false,
    }
}

fn keys(batch: &Batch) -> Vec<&str> {
    batch.keys.iter().map(|mark| mark.key.as_str()).collect()
}

fn reasons(batch: &Batch) -> Vec<&str> {
    batch.whole.keys().map(|(_, reason)| *reason).collect()
}

#[test]
fn silence_during_a_large_transaction_is_not_completion() {
    let mut machine = machine(10, 10);
    machine.on(commit(200));
    for _ in 0..1000 {
        assert_eq!(machine.on(Event::Silence), Action::Poll);
        machine.on(keepalive(999));
    }
    assert!(!machine.has_reached(TARGET));
}

#[test]
fn a_keepalive_counts_only_between_transactions() {
    let mut machine = machine(10, 10);
    machine.on(keepalive(2000));
    assert_eq!(machine.checkpoint(), Lsn(100));
    machine.on(commit(200));
    assert!(!machine.has_reached(TARGET));
    machine.on(keepalive(1000));
    assert!(machine.has_reached(TARGET));
    assert_eq!(machine.take_batch().checkpoint, TARGET);
}

#[test]
fn the_checkpoint_never_moves_back() {
    let mut machine = Machine::new(Lsn(100), 5, 10, Vec::new());
    machine.on(keepalive(50));
    assert_eq!(machine.checkpoint(), Lsn(100));
}

#[test]
fn a_full_batch_is_flushed_without_moving_the_checkpoint_into_its_transaction() {
    let mut machine = machine(3, u64::MAX);
    let actions = ["1", "2", "3"].map(|id| machine.on(insert(id)));
    assert_eq!(actions, [Action::Nothing, Action::Nothing, Action::Flush]);
    let batch = machine.take_batch();
    assert_eq!((batch.keys.len(), batch.checkpoint), (3, Lsn(100)));
    assert_eq!(machine.on(insert("4")), Action::Nothing);
}

#[test]
fn an_update_marks_the_old_key_and_the_new() {
    let mut machine = machine(10, 10);
    machine.on(update(Some("1"), "2"));
    machine.on(update(None, "3"));
    machine.on(update(Some("a\"b"), "?"));
    assert_eq!(
        keys(&machine.take_batch()),
        [
            r#"{"id":"1"}"#,
            r#"{"id":"2"}"#,
            r#"{"id":"3"}"#,
            r#"{"id":"a\"b"}"#
        ]
    );
}

#[test]
fn a_change_without_a_key_marks_the_whole_table() {
    let renamed = Event::Relation {
        id: 1,
        columns: vec![("v".into(), false), ("other".into(), true)],
    };
    for events in [
        vec![update(None, "?")],
        vec![update(Some(""), "1")],
        vec![relation(1, false), update(None, "1")],
        vec![renamed, insert("1")],
    ] {
        let mut machine = machine(10, 10);
        events.into_iter().for_each(|event| _ = machine.on(event));
        assert_eq!(reasons(&machine.take_batch()), [NO_KEY]);
    }
}

#[test]
fn an_unknown_table_is_looked_up_and_never_skipped() {
    let mut machine = Machine::new(Lsn(100), 5, 10, Vec::new());
    machine.on(Event::Begin { xid: 7 });
    assert_eq!(machine.on(relation(1, true)), Action::LookUp);
    machine.on(insert("1"));
    machine.watch(vec![Watch {
        members: vec![1],
        key: vec!["id".into()],
        most_updates: 10,
    }]);
    machine.on(insert("2"));
    let batch = machine.take_batch();
    assert_eq!(
        (reasons(&batch), keys(&batch)),
        (vec![NO_KEY], vec![r#"{"id":"2"}"#])
    );
}

#[test]
fn keys_give_way_to_the_whole_table_but_transactions_are_still_named() {
    let mut machine = machine(100, 2);
    (0..50).for_each(|id| _ = machine.on(update(None, &id.to_string())));
    machine.on(commit(200));
    machine.on(Event::Begin { xid: 8 });
    machine.on(insert("1"));
    let batch = machine.take_batch();
    assert_eq!(batch.keys.len(), 2);
    assert_eq!(batch.whole[&(1, TOO_MANY)], [7, 8].into());
}

#[test]
fn transaction_numbers_are_widened_across_a_wraparound() {
    for (recent, xid, wide) in [
        ((1 << 32) + 5, u32::MAX, (1 << 32) - 1),
        ((1 << 32) - 5, 9, (1 << 32) + 9),
    ] {
        let mut machine = Machine::new(Lsn(0), recent, 10, Vec::new());
        machine.on(Event::Begin { xid });
        machine.on(Event::Truncate { relations: vec![1] });
        assert_eq!(machine.take_batch().whole[&(1, TRUNCATED)], [wide].into());
    }
}

#[test]
fn a_marker_is_flushed_at_its_commit_for_whoever_waits_on_it() {
    let mut machine = machine(10, 10);
    assert_eq!(machine.on(Event::Marker), Action::Nothing);
    assert_eq!(machine.on(commit(200)), Action::Flush);
}
