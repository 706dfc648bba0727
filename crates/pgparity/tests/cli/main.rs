//! Settings, naming nodes, and what the command line prints.

mod examples;
mod limits;
mod manual;
mod nodes;
mod output;
mod parsers;
mod released;
mod settings;
#[path = "../common/webhook.rs"]
mod webhook;

use sandbox::testing::{Db, on_all};

/// Two nodes whose table `t` differs in three rows.
fn drifted() -> [Db; 2] {
    let [n1, n2] = sandbox::testing::nodes();
    let table = "create table t (id int primary key, v text);
                 insert into t select n, 'x' from generate_series(1, 10) n";
    on_all([&n1, &n2], table);
    n2.sql("update t set v = 'y' where id <= 3");
    [n1, n2]
}

/// A service file's section for a node.
fn section(name: &str, node: &Db) -> String {
    format!("[{name}]\n{}\n", node.conninfo().replace(' ', "\n"))
}
