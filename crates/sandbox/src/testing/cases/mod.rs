//! Small tables on which a careless comparison or repair goes wrong, each with the right answer.
//!
//! The scan, the trees and the repair all run the same list: set up, build any trees, drift, and
//! expect [`Case::differing`] rows. A repair from `n1` then leaves `n2` equal to it.

mod keys;
mod repair;
mod shapes;
mod unstreamed;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Db, nodes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// Values that a weak hash or a client-side type confuses.
    Values,
    Keys,
    /// Unusual tables, and tables that are laid out differently on each node.
    Shapes,
    /// Changes that the replication stream shows late or not at all.
    Unstreamed,
    /// Tables that a naive write would damage.
    Repair,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: &'static str,
    pub group: Group,
    /// The table as the command line takes it.
    pub table: &'static str,
    /// The table as SQL names it.
    pub sql_table: &'static str,
    pub differing: u64,
    /// Whether the table has a key that identifies every row, as trees need.
    pub keyed: bool,
    /// Per node, scripts that each run as a transaction of their own.
    setup: [Vec<&'static str>; 2],
    drift: [Vec<&'static str>; 2],
    after_repair: Option<&'static str>,
}

impl Case {
    pub fn set_up(&self, n1: &Db, n2: &Db) {
        run(&self.setup, [n1, n2]);
    }

    pub fn drift(&self, n1: &Db, n2: &Db) {
        run(&self.drift, [n1, n2]);
    }

    /// Checks what else must hold on the repaired node.
    #[track_caller]
    pub fn assert_after_repair(&self, n2: &Db) {
        if let Some(query) = self.after_repair {
            assert!(n2.holds(query), "false after the repair: {query}");
        }
    }

    fn only_n1_starts_with(mut self, script: &'static str) -> Self {
        self.setup[0].push(script);
        self
    }

    fn only_n2_starts_with(mut self, script: &'static str) -> Self {
        self.setup[1].push(script);
        self
    }

    fn on_n1(mut self, script: &'static str) -> Self {
        self.drift[0].push(script);
        self
    }

    fn on_n2(mut self, script: &'static str) -> Self {
        self.drift[1].push(script);
        self
    }

    fn differ(mut self, rows: u64) -> Self {
        self.differing = rows;
        self
    }

    fn keyless(mut self) -> Self {
        self.keyed = false;
        self
    }
}

impl Group {
    /// A case on the table `t`, which both nodes start by running `setup`, with one differing row.
    fn case(self, name: &'static str, setup: &'static str) -> Case {
        Case {
            name,
            group: self,
            table: "public.t",
            sql_table: "public.t",
            differing: 1,
            keyed: true,
            setup: [vec![setup], vec![setup]],
            drift: Default::default(),
            after_repair: None,
        }
    }
}

fn run(scripts: &[Vec<&str>; 2], nodes: [&Db; 2]) {
    for (scripts, node) in scripts.iter().zip(nodes) {
        for script in scripts {
            node.sql(script);
        }
    }
}

pub fn all() -> Vec<Case> {
    let groups = [
        values::cases,
        keys::cases,
        shapes::cases,
        unstreamed::cases,
        repair::cases,
    ];
    groups.iter().flat_map(|cases| cases()).collect()
}

/// Runs `test` on each chosen case, set up in fresh databases but not yet drifted. It goes on
/// after a failure, and names all failed cases at the end. `PGPARITY_CASE` narrows by name.
#[track_caller]
pub fn each(chosen: impl Fn(&Case) -> bool, test: impl Fn(&Case, &Db, &Db)) {
    let cases: Vec<_> = all().into_iter().filter(chosen).collect();
    assert!(!cases.is_empty(), "no case was chosen");
    let wanted = std::env::var("PGPARITY_CASE").unwrap_or_default();
    let fails = |case: &&Case| {
        println!("case: {}", case.name);
        let [n1, n2] = nodes();
        case.set_up(&n1, &n2);
        catch_unwind(AssertUnwindSafe(|| test(case, &n1, &n2))).is_err()
    };
    let tried = cases.iter().filter(|case| case.name.contains(&wanted));
    let failed: Vec<_> = tried.filter(fails).map(|case| case.name).collect();
    assert!(failed.is_empty(), "failed cases: {failed:#?}");
}
