use super::Case;
use super::Group::Shapes;

const FILL: &str = "insert into t select n, n from generate_series(1, 2000) n";

pub fn cases() -> Vec<Case> {
    vec![
        Shapes.case("columns in another order, after a dropped one", "")
            .only_n1_starts_with(
                "create table t (id int primary key, city text, street text);
                 insert into t values (1, 'Oslo', 'Storgata'), (2, 'Bern', 'Marktgasse')",
            )
            .only_n2_starts_with(
                "create table t (obsolete int, street text, city text, id int primary key);
                 alter table t drop column obsolete;
                 insert into t values ('Storgata', 'Oslo', 1), ('Marktgasse', 'Bern', 2)",
            )
            .on_n1("insert into t values (3, 'Riga', 'Brivibas')"),
        Case {
            table: r#"Odd-Schema."say ""v1.2""""#,
            sql_table: r#""Odd-Schema"."say ""v1.2""""#,
            ..Shapes.case(
                    "names that need quoting",
                    r#"create schema "Odd-Schema";
                       create table "Odd-Schema"."say ""v1.2""" ("Key" int primary key, "from" text);
                       insert into "Odd-Schema"."say ""v1.2""" values (1, 'here')"#,
                )
                .on_n2(r#"update "Odd-Schema"."say ""v1.2""" set "from" = 'there'"#)
        },
        Shapes.case(
                "columns named like the diff file's metadata",
                "create table t (id int primary key, node_origin text, commit_ts text, note text);
                 insert into t values (1, 'mine', 'also mine', '<nil>')",
            )
            .on_n2("update t set note = 'changed'"),
        Shapes.case(
                "as many columns as a table can have",
                "do $$ begin
                     execute format('create table t (id int primary key, %s)', (
                         select string_agg(format('f%s smallint default 7', n), ', ')
                         from generate_series(1, 1599) n));
                 end $$;
                 insert into t (id) values (1), (2)",
            )
            .on_n2("update t set f1599 = 8 where id = 1"),
        Shapes.case(
                "an unchanged value of megabytes beside a changed one",
                "create table t (id int primary key, blob bytea, qty int);
                 insert into t select 1, string_agg(sha512(int4send(n)), ''), 0
                 from generate_series(1, 50000) n",
            )
            .on_n2("update t set qty = qty + 1"),
        Shapes.case(
                "rarely used types",
                "create type size as enum ('small', 'large');
                 create table t (id int primary key, size size, spot point, stay tstzrange,
                     host inet, flags varbit, page xml, fee money, opens timetz, closes time,
                     amounts numeric[], words tsvector);
                 insert into t (id) values (1)",
            )
            .on_n1(
                "insert into t values (2, 'large', '(-0.25,8)', '[2025-06-01,2025-06-15)',
                     '192.0.2.7/24', B'01101', '<p>hi</p>', 99.95, '08:30-03:30', '24:00',
                     '{NULL,2.500}', 'fat cat')",
            ),
        Shapes.case(
                "a row moves to another partition",
                "create table t (id int primary key, qty int) partition by range (id);
                 create table low partition of t for values from (minvalue) to (1200);
                 create table high partition of t for values from (1200) to (maxvalue);
                 insert into t select n, n from generate_series(1, 2000) n",
            )
            .on_n2("update t set id = 4000 where id = 40; update low set qty = -1 where id = 41")
            .differ(3),
        Shapes.case(
                "rows in a default partition that the server wrongly prunes",
                "create table t (a int, b int, qty int, primary key (a, b)) partition by range (a, b);
                 create table early partition of t for values from (1, minvalue) to (1, 0);
                 create table rest partition of t default;
                 insert into t select 2, n, n from generate_series(1, 2000) n",
            )
            .on_n1("insert into t select 0, n, n from generate_series(1, 600) n")
            .on_n2("insert into t select 0, n, nullif(n, 300) from generate_series(1, 600) n"),
        Shapes.case("only one node is partitioned", "")
            .only_n1_starts_with("create table t (id int primary key, qty int)")
            .only_n1_starts_with(FILL)
            .only_n2_starts_with(
                "create table t (id int primary key, qty int) partition by hash (id);
                 create table even partition of t for values with (modulus 2, remainder 0);
                 create table odd partition of t for values with (modulus 2, remainder 1)",
            )
            .only_n2_starts_with(FILL)
            .on_n1("insert into t select n, 0 from generate_series(2501, 2502) n")
            .differ(2),
    ]
}
