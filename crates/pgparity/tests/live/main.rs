//! Comparisons on clusters that replicate, under load, and in the settings that production has.

mod check;
mod choice;
mod environments;
mod links;
mod load;
mod manners;
mod standbys;
mod support;
mod withheld;

use sandbox::testing::{Db, Subscription};
use support::{reader, reported};

/// A table `t` of 100 rows.
const T: &str = "create table t (id int primary key, v int, secret text);
                 insert into t select g, g, 'secret ' || g from generate_series(1, 100) g";

/// The same table, empty.
const EMPTY_T: &str = "create table t (id int primary key, v int, secret text)";

fn replicated(source: &Db, target: &Db, what: &str) -> Subscription {
    source.sql(T);
    target.sql(EMPTY_T);
    target.subscribe(source, what, "")
}
