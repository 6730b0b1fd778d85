//! Thread pools of lowered priority, so that background work delays neither sessions nor starts.

use anyhow::{Context, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::OnceLock;

/// The niceness of the lowest scheduling priority.
const MAX_NICENESS: i32 = 19;

/// The pool that fits closed sessions.
pub(crate) static FIT_POOL: BackgroundPool = BackgroundPool::new("fits", MAX_NICENESS);
/// The pool that builds reports. It is separate so that a fit does not queue behind a rebuild.
pub(crate) static REPORT_POOL: BackgroundPool = BackgroundPool::new("reports", MAX_NICENESS);
/// The pool for read-only queries, for which an operator is waiting, but which yield to a start.
pub(crate) static QUERY_POOL: BackgroundPool = BackgroundPool::new("today", 5);

/// A thread pool that is created on first use.
pub(crate) struct BackgroundPool {
    thread_name: &'static str,
    niceness: i32,
    /// The pool; `None` if its threads could not be spawned.
    pool: OnceLock<Option<ThreadPool>>,
}

impl BackgroundPool {
    const fn new(thread_name: &'static str, niceness: i32) -> Self {
        Self {
            thread_name,
            niceness,
            pool: OnceLock::new(),
        }
    }

    /// Runs `job` in the pool, and blocks until it returns; fails if the pool cannot be created.
    pub(crate) fn run<T: Send>(&self, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = self.pool.get_or_init(|| self.build_pool());
        pool.as_ref().context("cannot start a thread")?.install(job)
    }

    fn build_pool(&self) -> Option<ThreadPool> {
        let Self {
            thread_name,
            niceness,
            ..
        } = *self;
        ThreadPoolBuilder::new()
            .thread_name(move |_| thread_name.into())
            .start_handler(move |_| {
                // On Linux each thread has its own niceness, and may always increase it.
                rustix::process::setpriority_process(None, niceness).ok();
            })
            .build()
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_runs_at_the_niceness_of_its_pool() {
        let pool = BackgroundPool::new("test", MAX_NICENESS);
        let niceness = pool.run(|| Ok(rustix::process::getpriority_process(None)?));
        assert_eq!(niceness.unwrap(), 19);
    }
}
