//! The cluster that the manual speaks of.

use sandbox::testing::{Db, Subscription, nodes, on_all};
use serde_json::Value;

use super::Page;
use crate::section;

/// Order 1042 has the quantity 6.
pub const ORDERS: &str = "
    create table orders (
        id serial primary key, qty int, note text, status text default 'open',
        updated_at timestamptz default '2025-03-09 10:00Z');
    insert into orders (id, qty) select n, n % 7 from generate_series(1, 20000) n;
    analyze orders";

pub const DRIFT: &str =
    "update orders set qty = 4 where id = 1042; delete from orders where id = 7310";

/// Gives nodes these names and the table `orders`. The service file has them as the cluster `shop`,
/// and each as a service of its own.
pub fn cluster<const N: usize>(page: &Page, nodes: [Db; N], names: [&str; N]) -> [Db; N] {
    let nodes = std::array::from_fn(|at| nodes[at].named(names[at]));
    on_all(&nodes, ORDERS);
    let sections =
        |node: &Db| section(&format!("shop.{}", node.name), node) + &section(&node.name, node);
    page.shell.write(
        "pg_service.conf",
        String::from_iter(nodes.iter().map(sections)),
    );
    nodes
}

pub fn shop(page: &Page) -> [Db; 2] {
    cluster(page, nodes(), ["east", "west"])
}

/// Two of the orders differ on `west`.
pub fn drifted_shop(page: &Page) -> [Db; 2] {
    let [east, west] = shop(page);
    west.sql(DRIFT);
    [east, west]
}

/// Subscribes a node that has the rows already, and waits until the link runs.
pub fn link(from: &Db, to: &Db, options: &str) -> Subscription {
    let link = to.subscribe(from, "all tables", &format!("copy_data = false{options}"));
    link.catch_up();
    link
}

/// Asserts, by plain SQL, that the nodes hold the same orders.
#[track_caller]
pub fn agree(a: &Db, b: &Db) {
    let digest = "select md5(string_agg(o::text, ' ' order by id)) from orders o";
    assert_eq!(a.value(digest), b.value(digest));
}

pub fn json(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}
