//! Runs the current test again in a child process, for behaviour that needs its own standard streams,
//! user, mounts or death.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const DIRECTORY_VARIABLE: &str = "SORTLESS_TEST_CHILD_DIRECTORY";
const TIMEOUT: Duration = Duration::from_secs(120);

/// In a child process, the directory that its parent gave it.
pub(crate) fn get_child_directory() -> Option<PathBuf> {
    std::env::var_os(DIRECTORY_VARIABLE).map(PathBuf::from)
}

/// The command that runs the calling test. `wrapper` is a program and its arguments, or empty.
pub(crate) fn create_child_command(wrapper: &[&str], directory: &Path) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(std::env::current_exe().unwrap());
    command.args(["--exact", "--include-ignored", "--nocapture"]);
    command.arg(std::thread::current().name().unwrap());
    command.env(DIRECTORY_VARIABLE, directory).stdout(Stdio::null());
    command
}

pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "timed out");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `job` on another thread, and fails if it hangs.
pub(crate) fn run_with_timeout<R: Send + 'static>(job: impl FnOnce() -> R + Send + 'static) -> R {
    let thread = std::thread::spawn(job);
    wait_until(|| thread.is_finished());
    thread.join().unwrap()
}
