"""Jobs on Spark and on Hadoop's LocalJobRunner, both from the pyspark package. They need a JDK."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import polars as pl

import inputs
from engines import THREADS, Engine, Workload, process
from sweep import ROWS, tables

MASTER = f"local-cluster[{THREADS},1,4096]"


def install() -> tuple[Path, Path]:
    """Spark's folder, and a jar of the Java jobs."""

    def pip(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, "pyspark==4.3.0"], check=True)

    home, classes, jar = inputs.cached("pyspark", pip) / "pyspark", inputs.HOME / "classes", inputs.HOME / "jobs.jar"
    sources = Path(__file__).parent.glob("*.java")
    subprocess.run(["javac", "-proc:none", "-cp", home / "jars/*", "-d", classes, *sources], check=True)
    subprocess.run(["jar", "cf", jar, "-C", classes, "."], check=True)
    return home, jar


def peers(text: Path) -> dict[str, Engine]:
    """Word count in one JVM."""
    home, jar = install()
    opened = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "sun.nio.ch", "java.lang.invoke")]
    java = ["java", "-Xmx8g", *opened, "-cp", f"{jar}:{home}/jars/*", "WordCount"]
    return {
        name: process(*java, name, text, THREADS, inputs.HOME / "jvm", self_timed=True) for name in ("Spark", "Hadoop")
    }


def on_executors(*job: object) -> Workload:
    """sortless on Spark, beside an RDD job with Kryo, each on an executor for each core."""
    home, jar = install()
    env = ["env", f"SPARK_HOME={home}", "SPARK_LOCAL_IP=127.0.0.1"]
    settings = ["ui.enabled=false", "executor.memory=4g", "serializer=org.apache.spark.serializer.KryoSerializer"]
    submit = [home / "bin/spark-submit", "--master", MASTER, *(f"--conf=spark.{setting}" for setting in settings)]
    return Workload(
        lambda _: process(*env, "target/release/cluster", MASTER, *job, self_timed=True),
        {"Spark": process(*env, *submit, "--class", "Cluster", jar, *job, self_timed=True)},
    )


def join_sides() -> list[Path]:
    sides = tables(rows=4 * ROWS)
    return [inputs.cached(side.with_suffix(".csv").name, pl.scan_parquet(side).sink_csv) for side in sides]


ON_EXECUTORS: dict[str, Callable[[], Workload]] = {
    "spark-wordcount": lambda: on_executors("wordcount", inputs.text()),
    "spark-join": lambda: on_executors("join", *join_sides()),
}
