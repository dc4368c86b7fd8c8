//! The state that all jobs of a context share: configuration, memory budget, block pool and threads.

use std::sync::Arc;

use super::scheduler::FairScheduler;
use super::worker_pool::WorkerPool;
use crate::memory::{IdleReclaimer, Pool};
use crate::{Budget, Config, Result};

/// The state that all jobs of a context share.
pub struct Runtime {
    pub(super) config: Config,
    pub(super) budget: Budget,
    pub(super) pool: Pool,
    pub(super) reclaimer: Arc<IdleReclaimer>,
    pub(super) workers: WorkerPool,
    pub(super) scheduler: FairScheduler,
}

impl Runtime {
    /// Starts the threads.
    ///
    /// # Errors
    /// If a setting is out of range, or the threads cannot be spawned.
    pub fn new(mut config: Config) -> Result<Self> {
        let budget = config.budget()?;
        config.threads = budget.threads();
        let pool = Pool::new(&config, budget);
        Ok(Self {
            reclaimer: IdleReclaimer::new(pool.clone()),
            pool,
            workers: WorkerPool::new(config.threads)?,
            scheduler: FairScheduler::default(),
            config,
            budget,
        })
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The memory budget.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// The block pool.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }
}
