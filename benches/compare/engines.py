"""What a workload is, and how each engine is started and timed."""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import datafusion
import duckdb
import polars as pl
import pyarrow as pa

from inputs import HOME

THREADS = len(os.sched_getaffinity(0))
OUTPUT = HOME / "output.txt"
EXAMPLES = "target/release/sortless-examples"
RIVALS = "target/rivals/release/sortless-rivals"
Rows = Sequence[Sequence[object]]


@dataclass
class Outcome:
    seconds: float
    rows: Rows
    peak_mib: float = 0


Engine = Callable[[int], Outcome]
"""Does the work once to warm up and then so many times, and gives the median."""


@dataclass
class Workload:
    ours: Callable[[int], Engine]
    """sortless, on so many threads."""
    peers: dict[str, Engine]
    by_hand: Engine | None = None
    budget_mib: int | None = None
    digest: Callable[[], Rows] | None = None
    """For a job that writes a file: its rows to compare, found outside the timing."""


def call(job: Callable[[], Rows]) -> Engine:
    def run(runs: int) -> Outcome:
        seconds = []
        for _ in range(runs + 1):
            OUTPUT.unlink(missing_ok=True)
            start = time.perf_counter()
            rows = job()
            seconds.append(time.perf_counter() - start)
        return Outcome(statistics.median(seconds[1:]), rows)

    return run


def process(*words: object, self_timed: bool = False) -> Engine:
    """A program that is timed as a whole, or that takes `--repeat` and prints the seconds of each run."""
    peak_file = HOME / "peak-kib"

    def start(*more: object) -> tuple[Rows, str]:
        command = [str(word) for word in ("/usr/bin/time", "-f", "%M", "-o", peak_file, *words, *more)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{words[0]} ended with {done.returncode}: {done.stderr[-300:]}")
        return [line.split("\t") for line in done.stdout.split("\n") if line], done.stderr

    def run(runs: int) -> Outcome:
        if self_timed:
            rows, log = start("--repeat", runs + 1)
            outcome = Outcome(
                statistics.median(map(float, re.findall(r"^seconds (\S+)$", log, re.MULTILINE)[1:])), rows
            )
        else:
            outcome = call(lambda: start()[0])(runs)
        outcome.peak_mib = int(peak_file.read_text()) / 1024
        return outcome

    return run


def duck(budget_mib: int | None = None, **tables: pl.DataFrame) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect()
    db.sql(f"set threads={THREADS}; set preserve_insertion_order=false; set enable_progress_bar=false")
    db.execute("set temp_directory = ?", [str(HOME / "duckdb-spill")])
    if budget_mib:
        db.sql(f"set memory_limit='{budget_mib}MiB'")
    for name, table in tables.items():
        db.from_arrow(table.to_arrow()).create(name)
    return db


def fusion(**tables: pl.DataFrame) -> datafusion.SessionContext:
    context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(THREADS))
    for name, table in tables.items():
        batches = table.to_arrow().to_batches(8192)
        context.register_record_batches(name, [batches[part::THREADS] for part in range(min(THREADS, len(batches)))])
    return context


def fusion_rows(context: datafusion.SessionContext, sql: str) -> Rows:
    return [list(row.values()) for row in context.sql(sql).to_pylist()]


def chunked(table: pl.DataFrame) -> pl.LazyFrame:
    """In the pieces that Polars streams fastest."""
    return pl.DataFrame(pa.Table.from_batches(table.to_arrow().to_batches(1 << 17))).lazy()


def streamed(frame: pl.LazyFrame) -> Rows:
    return frame.collect(engine="streaming").rows()


def in_memory(sql: str, plan: Callable[..., pl.LazyFrame], *tables: pl.DataFrame) -> dict[str, Engine]:
    """The peers on tables `a` and `b`, which each has loaded in its own format before the clock starts."""
    named = dict(zip("ab", tables))

    def with_duckdb(runs: int) -> Outcome:
        db = duck(None, **named)
        return call(lambda: db.sql(sql).fetchall())(runs)

    def with_polars(runs: int) -> Outcome:
        frames = [chunked(table) for table in tables]
        return call(lambda: streamed(plan(*frames)))(runs)

    def with_datafusion(runs: int) -> Outcome:
        context = fusion(**named)
        return call(lambda: fusion_rows(context, sql))(runs)

    return {"DuckDB": with_duckdb, "Polars": with_polars, "DataFusion": with_datafusion}


def quoted(text: object) -> str:
    """An SQL string."""
    return "'" + str(text).replace("'", "''") + "'"
