//! User-facing Spark settings.

/// A Spark cluster to run on, for [`ContextBuilder::spark`](crate::ContextBuilder::spark). A master's URL
/// converts into one.
///
/// ```
/// let cluster = sortless::Spark::new("yarn").set("spark.executor.instances", "50");
/// let settings = sortless::Context::builder().spark(cluster);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Spark {
    pub(super) master: String,
    pub(super) properties: Vec<(String, String)>,
    pub(super) task_input_bytes: u64,
    pub(super) check_closures: bool,
}

impl Spark {
    /// Any master that `spark-submit` takes, such as `spark://host:7077`, `yarn` or `local[4]`.
    pub fn new(master: impl Into<String>) -> Self {
        Self {
            master: master.into(),
            properties: Vec::new(),
            task_input_bytes: 128 << 20,
            check_closures: true,
        }
    }

    /// Sets a Spark property, as `--conf` does. Other properties come from `spark-defaults.conf`. Put
    /// secrets in that file, because properties set here are visible in the process list.
    pub fn set(mut self, property: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.push((property.into(), value.into()));
        self
    }

    /// The target input size of one Spark task, 128 MiB by default.
    pub fn task_input_bytes(self, bytes: u64) -> Self {
        Self { task_input_bytes: bytes.max(1), ..self }
    }

    /// Whether a job fails if a closure may have captured different values on an executor and on the
    /// driver. It is on by default. Row-wise closures are then run on a few sample rows in both
    /// processes, and `main` may not read random bytes from the system outside
    /// [`Context::once`](crate::Context::once). Turn it off for closures that read the clock or must not
    /// see a row twice, or for randomness that no job depends on.
    pub fn check_closures(self, check: bool) -> Self {
        Self { check_closures: check, ..self }
    }
}

impl<M: Into<String>> From<M> for Spark {
    fn from(master: M) -> Self {
        Self::new(master)
    }
}
