//! What must be seen from outside a driver. Each scene is this program, started again.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sortless::{Context, Spark};

pub(crate) fn play(scene: &str) {
    let is_executor = std::env::var_os("SORTLESS_EXECUTOR").is_some();
    let run = || {
        let master = if scene == "hang" { "local-cluster[1,1,1024]" } else { "local" };
        let spark =
            Spark::new(master).set("spark.ui.enabled", "false").set("spark.log.level", "OFF");
        if scene.starts_with("ambient") {
            return crate::ambient_inputs::run_scene(scene, spark).map(|()| 0);
        }
        let cx = Context::builder().spark(spark).build()?;
        let numbers = cx.range(0..9);
        match (scene, is_executor) {
            ("plan", true) => numbers.limit(3).sum(),
            ("closure", true) => numbers.try_map(u64::try_from).sum(),
            ("closure", false) => numbers.try_map(|n| n.to_string().parse::<u64>()).sum(),
            ("hang", _) => {
                println!("started");
                numbers
                    .try_map(|_| {
                        fs::write("running", "")
                            .map(|()| std::thread::sleep(Duration::from_secs(3600)))
                    })
                    .count()
            }
            _ => numbers.sum(),
        }
    };
    println!("{:?}", run());
}

pub(crate) fn create_scene(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--scene", name]).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

pub(crate) fn assert_prints(cx: &Context, command: &mut Command, text: &str) {
    let printed = cx.once(|| Ok(String::from_utf8(command.output()?.stdout)?)).unwrap();
    assert!(printed.contains(text), "{printed}");
}

pub(crate) fn another_plan_is_caught(cx: &Context) {
    assert_prints(
        cx,
        &mut create_scene("plan"),
        "where the driver came to\nstage 1: range(0..9) -> sum\nan executor came to\n",
    );
    assert_prints(
        cx,
        &mut create_scene("closure"),
        "an executor has other closures than the driver",
    );
}

pub(crate) fn what_is_missing_is_named(cx: &Context) {
    let (directory, _directory) = crate::scratch(cx);
    assert_prints(
        cx,
        create_scene("sum").env_remove("SPARK_HOME").env("PATH", &directory),
        "Spark was not found: install Spark 4",
    );
    assert_prints(cx, create_scene("sum").env("SPARK_HOME", &directory), "there is no Spark in");
    assert_prints(
        cx,
        create_scene("sum").env("JAVA_HOME", &directory).env("XDG_CACHE_HOME", &directory),
        "install a JDK",
    );
}

/// The processes below `id`, zombies aside.
fn descendants(id: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    children
        .split_whitespace()
        .map(|child| child.parse().unwrap())
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

fn is_alive(id: &u32) -> bool {
    fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|command| !command.is_empty())
}

fn wait_for(what: &str, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "{what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub(crate) fn nothing_outlives_the_driver(cx: &Context) {
    cx.once(|| {
        let directory = tempfile::tempdir()?;
        let mut driver = create_scene("hang").current_dir(&directory).spawn()?;
        BufReader::new(driver.stdout.take().unwrap()).read_line(&mut String::new())?;
        wait_for("a task runs", || directory.path().join("running").exists());
        let children = descendants(driver.id());
        assert!(children.len() >= 3, "the shim, an executor and a worker: {children:?}");
        driver.kill().and_then(|()| driver.wait())?;
        wait_for("they all end", || !children.iter().any(is_alive));
        Ok(())
    })
    .unwrap();
}
