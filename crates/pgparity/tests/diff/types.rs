//! Values are equal when PostgreSQL prints them alike, whatever their type.

use crate::corpus::{INTERNAL, TYPES, USER_TYPES, literal};
use crate::support::*;

#[test]
fn the_corpus_has_every_built_in_type() {
    let [node] = nodes_with(USER_TYPES);
    let listed = Vec::from_iter(TYPES.iter().map(|(name, _)| format!("'{name}'::regtype")));
    let left_out = node.column(&format!(
        "select typname from pg_type
         where typnamespace = 'pg_catalog'::regnamespace and typtype in ('b', 'r', 'm')
           and typname !~ '^_' and typname !~ '{INTERNAL}' and typname <> 'regdatabase'
           and oid not in ({})",
        listed.join(", ")
    ));
    assert_eq!(left_out, [""; 0]);
}

/// One column a type. Each row sets one column, to one value on `n1` and another on `n2`.
#[test]
fn every_pair_of_values_of_every_type_is_told_apart_as_plain_sql_does() {
    let columns = TYPES
        .iter()
        .enumerate()
        .map(|(at, (name, _))| format!(", c{at} {name}"));
    let create = format!(
        "create table t (id int primary key{})",
        String::from_iter(columns)
    );
    let [n1, n2] = nodes_with(&format!("{USER_TYPES}; {create}"));
    // An id spells the column, then the two values, in two digits each.
    for (node, side) in [(&n1, "a"), (&n2, "b")] {
        let insert = TYPES.iter().enumerate().map(|(at, &kind)| {
            let values = (0..=kind.1.len()).map(|n| format!("({n}, {})", literal(kind, n)));
            format!(
                "with choice (n, v) as (values {})
                 insert into t (id, c{at})
                 select {at} * 10000 + a.n * 100 + b.n, {side}.v from choice a, choice b;",
                Vec::from_iter(values).join(", ")
            )
        });
        node.sql(&String::from_iter(insert));
    }
    let expected = differing_ids(&n1, &n2);
    let reported = reported_ids(&cli![n1, n2].run(DIFF));
    let wrong = |ours: &[i64], theirs: &[i64]| {
        let ids = ours.iter().filter(|id| theirs.binary_search(id).is_err());
        let explain = |&id: &i64| {
            let kind = TYPES[id as usize / 10000];
            [id / 100 % 100, id % 100].map(|n| literal(kind, n as usize))
        };
        Vec::from_iter(ids.map(explain))
    };
    assert!(expected.len() > 2000);
    assert_eq!(wrong(&expected, &reported), [[""; 2]; 0], "missed");
    assert_eq!(
        wrong(&reported, &expected),
        [[""; 2]; 0],
        "reported, though equal"
    );
}

#[test]
fn every_type_that_can_be_a_key_finds_its_rows() {
    let [n1, n2] = nodes_with(USER_TYPES);
    let (cli, mut sessions) = (cli![n1, n2], [n1.session(), n2.session()]);
    let mut tried = 0;
    for &kind in TYPES {
        let values = (0..kind.1.len()).map(|n| format!("({}, {n})", literal(kind, n)));
        let create = format!(
            "drop table if exists t; create table t (k {} primary key, id int);
             insert into t values {} on conflict do nothing",
            kind.0,
            Vec::from_iter(values).join(", ")
        );
        match sessions[0].try_sql(&create) {
            Err(error) if error.message.contains("no default operator class") => continue,
            result => result.unwrap(),
        };
        sessions[1].sql(&format!("{create}; update t set id = id + 100"));
        let output = cli.run(DIFF).exits(1).never_says("damaged");
        let rows = sessions[0].column("select id from t").len();
        let file = output.diff_file();
        let listed = ["n1", "n2"].map(|node| rows_of(&file, node).len());
        assert_eq!(
            (output.differing() as usize, listed),
            (rows, [rows; 2]),
            "{}\n{output}",
            kind.0
        );
        tried += 1;
    }
    assert!(tried > 60);
}

#[test]
fn random_tables_differ_where_plain_sql_says() {
    let [n1, n2] = nodes_with(USER_TYPES);
    let cli = cli![n1, n2];
    for seed in 0..25 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let most = if seed % 5 == 0 { 70 } else { 6 };
        let kinds = Vec::from_iter((0..rng.usize(1..most)).map(|_| *rng.choice(TYPES).unwrap()));
        let keyed = seed % 3 != 0;
        let mut row = |id: usize| {
            let values = kinds
                .iter()
                .map(|&kind| literal(kind, rng.usize(..=kind.1.len())));
            let id = if keyed { id } else { id % 3 };
            Vec::from_iter([id.to_string()].into_iter().chain(values))
        };
        let original = Vec::from_iter((0..60).map(&mut row));
        let others = Vec::from_iter((0..66).map(&mut row));

        let mut drifted = original.clone();
        for _ in 0..rng.usize(..8) {
            let (a, b) = (rng.usize(..drifted.len()), rng.usize(..drifted.len()));
            let column = rng.usize(1..=kinds.len());
            match rng.u8(..4) {
                0 => drifted[a][column] = others[a][column].clone(),
                1 => _ = drifted.remove(a),
                2 => {
                    let moved = drifted[a][column].clone();
                    drifted[a][column] = std::mem::replace(&mut drifted[b][column], moved);
                }
                _ if !keyed => drifted[a] = drifted[b].clone(),
                _ => {}
            }
        }
        drifted.extend_from_slice(&others[60..60 + rng.usize(..3)]);
        rng.shuffle(&mut drifted);

        for (node, rows) in [(&n1, original), (&n2, drifted)] {
            let mut columns = Vec::from_iter(
                kinds
                    .iter()
                    .enumerate()
                    .map(|(at, k)| format!("c{at} {}", k.0)),
            );
            rng.shuffle(&mut columns);
            node.sql(&format!(
                "drop table if exists t; create table t (id int {}, {});
                 insert into t (id{}) values ({})",
                if keyed { "primary key" } else { "" },
                columns.join(", "),
                String::from_iter((0..kinds.len()).map(|at| format!(", c{at}"))),
                Vec::from_iter(rows.iter().map(|row| row.join(", "))).join("), ("),
            ));
        }
        let output = cli.run(DIFF);
        let expected = oracle::differing(&n1, &n2, "t").len() as u64;
        assert_eq!(output.differing(), expected, "seed {seed}\n{output}");
        if keyed {
            assert_eq!(
                reported_ids(&output),
                differing_ids(&n1, &n2),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_change_in_one_column_never_cancels_a_change_in_another() {
    let [n1, n2] = nodes_with(
        "create table t (id int primary key, a bigint, b bigint, c int, d int, e smallint,
                         f smallint, g boolean, h boolean, i timestamptz, j timestamptz)",
    );
    let at = |n| format!("timestamptz '2000-01-01 00:00+00' + {n} * interval '1 microsecond'");
    let choices = [0, 1, 2, 3, -1].map(|n| n.to_string());
    let pairs = [
        ("a, b", "#"),
        ("a, c", "#"),
        ("c, d", "#"),
        ("e, f", "#"),
        ("c, e", "#"),
    ];
    let times = at("#");
    let pairs = pairs
        .into_iter()
        .chain([("g, h", "# > 0"), ("i, j", times.as_str())]);
    for (node, (x, y)) in [(&n1, ("p", "q")), (&n2, ("r", "s"))] {
        let numbers = format!("unnest(array[{}, null])", choices.join(", "));
        for (number, (columns, value)) in pairs.clone().enumerate() {
            node.sql(&format!(
                "insert into t (id, {columns})
                 select {number} * 10000 + row_number() over (order by p, q, r, s), {}, {}
                 from {numbers} p, {numbers} q, {numbers} r, {numbers} s",
                value.replace('#', x),
                value.replace('#', y),
            ));
        }
    }
    assert_eq!(
        reported_ids(&cli![n1, n2].run(DIFF)),
        differing_ids(&n1, &n2)
    );
}

#[test]
fn a_users_casts_functions_and_collations_cannot_hide_a_difference() {
    // Only ICU, which older builds may lack, has collations under which different texts are equal.
    let [n1, n2] = newest_nodes();
    on_all(
        [&n1, &n2],
        "create type mood as enum ('ok', 'sad');
         create function flat(mood) returns text language sql immutable as $$ select 'same' $$;
         create cast (mood as text) with function flat(mood);
         create function hashtextextended(text, bigint) returns bigint language sql as 'select 0';
         create function concat(mood) returns text language sql as $$ select '' $$;
         create collation blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
         create table t (id int primary key, m mood, word text collate blind);
         insert into t values (1, 'ok', 'a'), (2, 'ok', 'a'), (3, 'ok', 'a')",
    );
    for node in [&n1, &n2] {
        let name = node.dbname();
        node.sql(&format!(
            "alter database {name} set search_path = public, pg_catalog"
        ));
    }
    n2.sql("update t set m = 'sad' where id = 1; update t set word = 'A' where id = 2");
    let cli = cli![n1, n2];
    assert_eq!(reported_ids(&cli.run(DIFF)), [1, 2]);
    assert_eq!(
        reported_ids(&cli.run(&diff_with(&["-F", "id > 0"]))),
        [1, 2]
    );
}

#[test]
fn each_nodes_own_settings_do_not_matter() {
    let [n1, n2] = nodes_with(
        r"create table t (id int primary key, days date[], span interval, raw bytea[], spot point,
                          stay tstzrange, page xml, words text[], class regclass);
          insert into t select n, '{2001-02-03}', '-1 day +2 hours', array['\x00ff'::bytea],
              point(1 / 3.0, 0), '[2001-02-03 04:05+00,)', 'a<b/>', '{NULL}', 't'
          from generate_series(1, 2) n",
    );
    for setting in [
        "datestyle = 'SQL, DMY'",
        "intervalstyle = iso_8601",
        "timezone = 'Asia/Kathmandu'",
        "bytea_output = escape",
        "extra_float_digits = -5",
        "array_nulls = off",
        "xmloption = document",
        "quote_all_identifiers = on",
        "search_path = ''",
        "client_encoding = 'LATIN1'",
        "default_transaction_isolation = serializable",
        "backslash_quote = off",
    ] {
        n2.sql(&format!("alter database {} set {setting}", n2.dbname()));
    }
    let (cli, diff) = (cli![n1, n2], ["table-diff", "public.t"]);
    cli.run(&diff).exits(0);
    n1.sql("update t set span = '-1 day -2 hours' where id = 2");
    assert_eq!(reported_ids(&cli.run(&diff)), [2]);
}
