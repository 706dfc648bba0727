//! The links that a run over many tables has given up waiting for.

use super::{Link, Route};

/// It takes seconds to tell that a link is failing. One that is known to be is waited for again
/// only once it streams.
#[derive(Debug, Default)]
pub struct Stalled(Vec<Link>);

impl Stalled {
    /// Marks the routes, before a wait.
    pub fn mark(&self, routes: &mut [Route]) {
        for Route { link, .. } in routes {
            link.stalled |= self.0.iter().any(|known| is_same(known, link));
        }
    }

    /// Learns from routes that were marked, after any wait.
    pub fn note(&mut self, routes: &[Route]) {
        for Route { link, .. } in routes {
            self.0.retain(|known| !is_same(known, link));
            self.0.extend(link.stalled.then(|| link.clone()));
        }
    }
}

/// By names, since the nodes' positions can differ from table to table.
fn is_same(a: &Link, b: &Link) -> bool {
    (&a.from, &a.to, &a.name, &a.slot) == (&b.from, &b.to, &b.name, &b.slot)
}
