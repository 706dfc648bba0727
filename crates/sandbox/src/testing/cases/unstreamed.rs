use super::Case;
use super::Group::Unstreamed;

const STOCK: &str = "
    create table t (id int primary key, qty int);
    insert into t select n, n from generate_series(1, 60) n";

pub fn cases() -> Vec<Case> {
    vec![
        Unstreamed
            .case("a commit that is not flushed yet", STOCK)
            .on_n2("set synchronous_commit = off; insert into t values (61, 61)"),
        Unstreamed
            .case("a rewrite changes a value", STOCK)
            .on_n2("alter table t alter column qty type int using nullif(qty, 33)"),
        Unstreamed
            .case("a new column has another default on each node", STOCK)
            .on_n1("alter table t add column reserved int default 0")
            .on_n2("alter table t add column reserved int default 5")
            .differ(60),
        Unstreamed
            .case(
                "one partition is truncated",
                "create table t (id int primary key, qty int) partition by range (id);
                 create table low partition of t for values from (minvalue) to (16);
                 create table high partition of t for values from (16) to (maxvalue);
                 insert into t select n, n from generate_series(1, 60) n",
            )
            .on_n2("truncate low")
            .differ(15),
        Unstreamed
            .case("another table is renamed into place", STOCK)
            .on_n2(
                "alter table t rename to retired;
             create table replacement (like retired including all);
             insert into replacement select * from retired where id <> 33;
             alter table replacement rename to t",
            ),
        Unstreamed
            .case("someone else advances the slot", STOCK)
            .on_n2("delete from t where id = 33")
            .on_n2(
                "select pg_replication_slot_advance(slot_name, pg_current_wal_lsn())
                 from pg_replication_slots where database = current_database()",
            ),
    ]
}
