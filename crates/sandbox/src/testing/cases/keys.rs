use super::Case;
use super::Group::Keys;

const WORDS: &str = "
    insert into t select stem || n, n
    from unnest('{m,m-,N,_y}'::text[]) stem, generate_series(1, 750) n";

pub fn cases() -> Vec<Case> {
    vec![
        Keys.case(
            "one node is empty under a composite key",
            "create table t (shelf int, bin int, qty int, primary key (shelf, bin));
                 insert into t select n / 10, n % 10, n from generate_series(1, 120) n;
                 analyze t",
        )
        .on_n2("truncate t")
        .differ(120),
        Keys.case(
            "both nodes start empty",
            "create table t (id int primary key, qty int)",
        )
        .on_n1("insert into t values (8, 8)"),
        Keys.case(
            "rows before the first and after the last",
            "create table t (id int primary key, qty int);
                 insert into t select n, n from generate_series(100, 3100) n",
        )
        .on_n2("insert into t values (-1, 0), (50000, 0)")
        .differ(2),
        Keys.case(
            "neighbouring keys that a double cannot tell apart",
            "create table t (id bigint primary key, qty int);
                 insert into t select (1::bigint << 53) + n, 0 from generate_series(0, 1) n",
        )
        .on_n2("update t set qty = 1 where id % 2 = 1"),
        Keys.case(
            "uuid keys",
            "create table t (id uuid primary key, qty int);
                 insert into t select md5('key' || n)::uuid, n from generate_series(1, 3000) n",
        )
        .on_n2("delete from t where qty = 1500; update t set qty = -1 where qty = 2999")
        .differ(2),
        Keys.case(
            "two keys that join to the same text",
            "create table t (head text, tail text, qty int, primary key (head, tail));
                 insert into t values ('shared', 'row', 0)",
        )
        .on_n1("insert into t values ('x|y', 'z', 1)")
        .on_n2("insert into t values ('x', 'y|z', 2)")
        .differ(2),
        Keys.case(
            "the key lists its columns out of table order",
            "create table t (bin int, shelf int, qty int, primary key (shelf, bin));
                 insert into t select n % 60, n / 60, n from generate_series(1, 3000) n",
        )
        .on_n2("update t set qty = -1 where qty = 1717"),
        Keys.case("each node sorts the key differently", "")
            .only_n1_starts_with(r#"create table t (word text collate "C" primary key, qty int)"#)
            .only_n1_starts_with(WORDS)
            .only_n2_starts_with(
                r#"create table t (word text collate "en-x-icu" primary key, qty int)"#,
            )
            .only_n2_starts_with(WORDS)
            .on_n2("update t set qty = -1 where word = 'N375'"),
        Keys.case(
            "a key is updated to the far end",
            "create table t (id int primary key, qty int);
                 insert into t select n, n from generate_series(1, 30000) n",
        )
        .on_n2("update t set id = 777777 where id = 12")
        .differ(2),
        Keys.case(
            "no key, and an even number of extra copies",
            "create table t (qty int, note text); insert into t values (5, 'twin'), (6, null)",
        )
        .on_n1("insert into t select 5, 'twin' from generate_series(1, 2)")
        .differ(2)
        .keyless(),
        Keys.case(
            "a unique index over nulls is no key",
            "create table t (shelf int, bin int, note text, unique (shelf, bin));
                 insert into t values (3, null, 'first'), (3, null, 'second')",
        )
        .on_n2("delete from t where note = 'second'")
        .keyless(),
    ]
}
