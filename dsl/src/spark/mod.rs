//! Runs jobs on Spark, which provides scheduling, shuffle transport and fault recovery.
//!
//! Closures cannot be serialized, so the whole executable is sent to the executors. The driver and every
//! worker run `main`, and each action splits its plan into stages with the same code. An operation whose
//! result only the driver can know is a *step*: the driver runs it and records the outcome in the
//! journal, and workers replay that outcome. When a worker reaches a stage with no recorded outcome, it
//! runs the tasks that Spark assigns to it, each as a local job.
//!
//! ```text
//! driver --socket-- shim (Spark's driver) == Spark == executor --socket-- worker
//! ```
//!
//! | Modules | Contents |
//! |---|---|
//! | `distribute`, `narrow`, `sources`, `keyed`, `order`, `sample`, `actions` | Task planning for each operator |
//! | `tasks`, `assignment`, `stage`, `check` | A stage's tasks, their inputs, execution and consistency checks |
//! | `cluster`, `journal`, `ambient`, `worker` | The driver and worker roles, and replay |
//! | `launch`, `shim`, `shim/`, `connection`, `shuffle_block`, `hadoop` | The JVM and its wire protocol |

mod actions;
mod ambient;
mod assignment;
mod check;
mod cluster;
mod connection;
mod distribute;
mod fault;
mod hadoop;
mod journal;
mod keyed;
mod launch;
mod narrow;
mod order;
mod sample;
mod settings;
mod shim;
mod shuffle_block;
mod sources;
mod stage;
mod tasks;
mod worker;

pub(crate) use ambient::Untraced;
pub use settings::Spark;

use assignment::Assignment;
use cluster::Cluster;
