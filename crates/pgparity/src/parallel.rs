//! Doing the same thing on every node at once.

use crate::error::{Kind, Result};

/// Runs `work` on each item in a thread of its own, and returns the results in order. Of several
/// errors it returns the first that is a cause, rather than a cancellation that followed.
pub fn each<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = items
            .into_iter()
            .map(|item| scope.spawn(|| work(item)))
            .collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let is_cause = |r: &Result<T>| r.as_ref().is_err_and(|e| e.kind != Kind::Cancelled);
    if let Some(cause) = results.iter().position(is_cause) {
        results.swap(0, cause);
    }
    results.into_iter().collect()
}
