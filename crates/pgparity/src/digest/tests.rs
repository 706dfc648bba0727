//! Nodes of different byte orders. No big-endian server is at hand, so the test holds the sum that
//! PostgreSQL 15 gives on s390x.

use std::sync::Arc;

use sandbox::testing::nodes;

use super::Recipe;
use crate::catalog::{self, Selection, Table};
use crate::name::TableName;
use crate::node::{Access, Columns, Node, Session};
use crate::sql;

const SUM_ON_S390X: &str = "-17726646284740317490";

#[test]
fn rows_hash_as_they_do_on_a_big_endian_server_and_are_told_apart() {
    let [db] = nodes();
    db.sql(
        r"create table t (i int, l int8, a text, b text, u uuid, x bytea, at timestamptz, n numeric, list int[]);
          insert into t values (1, -2, 'héllo', 'world', md5('')::uuid, '\xff01', '2020-02-29 12:00+01', 1.50, '{1}');
          insert into t (a, b) values ('x', 'y'), ('y', 'x'), ('', null), (null, ''), (null, null)",
    );
    let node = Arc::new(Node {
        name: db.name.clone(),
        params: pq::parse_conninfo(&db.conninfo()).unwrap(),
        role: None,
        statement_timeout_ms: 0,
        lock_timeout_ms: 0,
    });
    let mut session = Session::open(&node, &pq::Cancel::default()).unwrap();
    let is_big_endian = db.holds("select version() ~ ' on (s390x|powerpc64-|sparc)'");
    assert_eq!(session.server.big_endian, is_big_endian);

    session.begin(Access::Read).unwrap();
    let name = TableName {
        schema: "public".into(),
        table: "t".into(),
    };
    let relation = catalog::describe(&mut session, &name).unwrap();
    let sessions = std::slice::from_ref(&session);
    let mut table = Table::new(sessions, vec![relation], &Selection::default()).unwrap();
    table.mixed_byte_orders = true;
    let query = sql!(
        "select count(distinct hash), sum(hash) from (select {hash} from public.t) rows(hash)",
        hash = Recipe::new(&table, 7).row_hash()
    );
    let row = session.script(&query).unwrap();
    assert_eq!([row.text(0), row.text(1)], [Some("6"), Some(SUM_ON_S390X)]);
}
