//! Locates Spark, compiles the Java shim against it, and launches the shim.

use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use super::Spark;
use super::connection::failure;
use crate::{Error, Result};

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("shim/", $name)))),*] };
}

const SOURCES: [(&str, &str); 7] = sources!(
    "Failure.java",
    "HadoopFiles.java",
    "Parcels.java",
    "Shim.java",
    "Stage.java",
    "Wire.java",
    "Worker.java"
);

const GET_SPARK: &str = "install Spark 4, as `pip install pyspark` does, and put its `spark-submit` on PATH or set SPARK_HOME";
const GET_JAVA: &str = "install a JDK, 17 or later, and put its `javac` on PATH or set JAVA_HOME";

/// Starts `spark-submit`. The returned directory holds the files for the executors, and the shim's socket.
pub(super) fn launch(spark: &Spark) -> Result<(Child, TempDir)> {
    let home = spark_home()?;
    let jar = shim_jar(&home)?;
    let directory = pack_program()
        .map_err(|cause| Error::io("copy the program to", &env::temp_dir(), cause))?;
    let name = env::current_exe().ok().and_then(|program| Some(program.file_name()?.to_owned()));
    let mut command = Command::new(home.join("bin/spark-submit"));
    command.env("SPARK_HOME", &home).args(["--master", &spark.master, "--deploy-mode", "client"]);
    command
        .args(["--class", "sortless.Shim", "--conf"])
        .arg(format!("spark.app.name={}", name.unwrap_or_default().display()));
    for (property, value) in &spark.properties {
        command.arg("--conf").arg(format!("{property}={value}"));
    }
    // A single-machine cluster only needs to listen on loopback.
    if spark.master.starts_with("local") && env::var_os("SPARK_LOCAL_IP").is_none() {
        command.env("SPARK_LOCAL_IP", "127.0.0.1");
    }
    let child =
        command.arg(jar).arg(directory.path()).stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
    Ok((
        child
            .map_err(|cause| failure(format!("cannot run `spark-submit`: {cause}; {GET_SPARK}")))?,
        directory,
    ))
}

fn spark_home() -> Result<PathBuf> {
    // Spark's `find-spark-home` script also locates a pip installation.
    let ask = r#"bash -c 'source "${0%/*}/find-spark-home" && printf %s "$SPARK_HOME"' "$(realpath "$(command -v spark-submit)")""#;
    let asked = || Command::new("sh").args(["-c", ask]).output().ok().map(|output| output.stdout);
    let home = env::var_os("SPARK_HOME").filter(|home| !home.is_empty());
    match home
        .or_else(|| Some(std::ffi::OsStr::from_bytes(&asked()?).to_owned()))
        .map(PathBuf::from)
    {
        Some(home) if home.join("bin/spark-submit").exists() && home.join("jars").exists() => {
            Ok(home)
        }
        Some(home) if home != Path::new("") => {
            Err(failure(format!("there is no Spark in {}: {GET_SPARK}", home.display())))
        }
        _ => Err(failure(format!("Spark was not found: {GET_SPARK}"))),
    }
}

/// Returns the shim's JAR for the Spark in `home`. It is built once for each shim and Spark version.
fn shim_jar(home: &Path) -> Result<PathBuf> {
    let jars = fs::read_dir(home.join("jars"))
        .map_err(|cause| Error::io("read", &home.join("jars"), cause))?;
    let core = jars
        .filter_map(|jar| jar.ok()?.file_name().into_string().ok())
        .find(|jar| jar.starts_with("spark-core_"));
    let Some(core) = core.filter(|core| core.starts_with("spark-core_2.13-4.")) else {
        return Err(failure(format!(
            "the Spark in {} is not version 4: {GET_SPARK}",
            home.display()
        )));
    };
    let cache = dirs::cache_dir()
        .ok_or_else(|| failure("there is no cache folder for the shim; set XDG_CACHE_HOME"))?;
    let (cache, version) =
        (cache.join("sortless"), xxh3_64(SOURCES.map(|(_, text)| text).concat().as_bytes()));
    let jar = cache.join(format!("shim-{version:016x}-{core}"));
    if jar.exists() {
        return Ok(jar);
    }
    let failed = |cause| Error::io("build Spark's shim in", &cache, cause);
    let work =
        fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(&cache)).map_err(failed)?;
    SOURCES
        .iter()
        .try_for_each(|(name, text)| fs::write(work.path().join(name), text))
        .map_err(failed)?;
    let classes = std::path::absolute(home.join("jars/*")).map_err(failed)?;
    let javac = ["--release", "17", "-proc:none", "-d", ".", "-cp"];
    run(jdk("javac", work.path()).args(javac).arg(classes).args(SOURCES.map(|(name, _)| name)))?;
    run(jdk("jar", work.path()).args(["cf", "shim.jar", "sortless"]))?;
    fs::rename(work.path().join("shim.jar"), &jar).map_err(failed)?;
    Ok(jar)
}

fn jdk(tool: &str, directory: &Path) -> Command {
    let mut command = Command::new(
        env::var_os("JAVA_HOME")
            .map_or(tool.into(), |home| Path::new(&home).join("bin").join(tool)),
    );
    command.current_dir(directory);
    command
}

fn run(command: &mut Command) -> Result<()> {
    let tool = command.get_program().display().to_string();
    match command.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(failure(format!(
            "`{tool}` could not build Spark's shim: {}",
            String::from_utf8_lossy(&output.stderr)
        ))),
        Err(cause) => Err(failure(format!("cannot run `{tool}`: {cause}; {GET_JAVA}"))),
    }
}

/// Creates a directory with a copy of this program and a launcher script. The script runs it with the
/// same arguments and, if that exists on the executor, the same working directory. Passing these through
/// the JVM would convert them to text in its locale.
fn pack_program() -> io::Result<TempDir> {
    let directory = tempfile::Builder::new()
        .prefix("sortless-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    fs::copy(env::current_exe()?, directory.path().join("sortless-program"))?;
    let quote = |word: &std::ffi::OsStr| {
        shlex::bytes::try_quote(word.as_bytes()).map(Vec::from).map_err(io::Error::other)
    };
    let arguments = env::args_os()
        .skip(1)
        .map(|word| quote(&word))
        .collect::<io::Result<Vec<_>>>()?
        .join(&b' ');
    let script = [
        &b"cd "[..],
        &quote(env::current_dir()?.as_ref())?,
        b" 2>/dev/null\nexport ",
        super::worker::PROCESS_ID_VARIABLE.as_bytes(),
        b"=$$\nexec \"$1\" ",
        &arguments,
        b"\n",
    ];
    fs::write(directory.path().join("sortless-launcher"), script.concat())?;
    Ok(directory)
}
