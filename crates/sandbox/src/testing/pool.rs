//! Servers that the tests of one binary share, each test with a database of its own.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::{array, thread};

use super::Db;
use crate::{Binaries, Options, Server};

type Pool = [OnceLock<Arc<Server>>; 6];

/// Empty databases of one name, on shared servers, as the nodes `n1`, `n2` and so on.
///
/// `PGPARITY_PG_BIN_SECOND` gives `n2` another installation, for mixed versions. Roles and slot
/// names are server-wide, so derive them from [`Db::dbname`]. A test that stops a server or
/// changes its settings takes [`own_nodes`] instead.
pub fn nodes<const N: usize>() -> [Db; N] {
    static POOL: Pool = [const { OnceLock::new() }; _];
    databases(|index| {
        let server = POOL[index].get_or_init(|| {
            let second = Binaries::from_env("PGPARITY_PG_BIN_SECOND").filter(|_| index == 1);
            start(&Options::default().binaries(second.unwrap_or_else(Binaries::find).unwrap()))
        });
        server.clone()
    })
}

/// Like [`nodes`], on PostgreSQL 18 or later.
pub fn newest_nodes<const N: usize>() -> [Db; N] {
    static POOL: Pool = [const { OnceLock::new() }; _];
    databases(|index| {
        let server = POOL[index]
            .get_or_init(|| start(&Options::default().binaries(Binaries::newest().unwrap())));
        assert!(
            server.major().unwrap() >= 18,
            "set PGPARITY_PG_BIN_NEWEST to PostgreSQL 18 or later, as `make test` does"
        );
        server.clone()
    })
}

/// Like [`nodes`], on servers that no other test uses.
pub fn own_nodes<const N: usize>(options: [&Options; N]) -> [Db; N] {
    databases(|index| start(options[index]))
}

fn start(options: &Options) -> Arc<Server> {
    Arc::new(Server::start(options).unwrap_or_else(|error| panic!("{error}")))
}

pub(super) fn fresh_dbname() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("db{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn databases<const N: usize>(server: impl Fn(usize) -> Arc<Server> + Sync) -> [Db; N] {
    let dbname = fresh_dbname();
    let create = |index| Db::create(server(index), &format!("n{}", index + 1), &dbname, "");
    thread::scope(|scope| {
        array::from_fn(|index| scope.spawn(move || create(index)))
            .map(|thread| thread.join().expect("the node starts"))
    })
}
