"""The part of the wide comparison that reads or writes files."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from polars import col

import inputs
from engines import Rows, Workload, call, duck, quoted, streamed
from sweep import ROWS, digest, every_thousandth, keyed, ours, tables

SALES = 4_000_000
WORDS = ["saw", "nails", "a hammer", "two planks", "glue", "brass hinges", "rope"]
SQL_TYPES = "{id: ubigint, shop: uinteger, price: double, day: date, item: varchar, note: varchar}"
FEW = col("shop") + col("price").cast(pl.UInt64)
USES = {
    "read": (
        "id + shop + trunc(price)::ubigint + day(day) + strlen(item) + coalesce(strlen(note), 0)",
        FEW
        + col("id")
        + col("day").dt.day().cast(pl.UInt64)
        + col("item").str.len_bytes()
        + col("note").str.len_bytes().fill_null(0),
    ),
    "pick": ("shop + trunc(price)::ubigint", FEW),
}
WRITERS: dict[str, Callable[[pl.DataFrame, Path], None]] = {
    "csv": lambda table, path: table.write_csv(path),
    "jsonl": lambda table, path: table.write_ndjson(path),
    "parquet": lambda table, path: table.write_parquet(path, compression="snappy"),
}


def sales(kind: str) -> Path:
    def make(path: Path) -> None:
        rng = np.random.default_rng(inputs.SEED)

        def draw(below: int) -> inputs.Integers:
            return rng.integers(0, below, SALES)

        item, first, second = (pl.Series(WORDS).gather(draw(len(WORDS))) for _ in range(3))
        note = first + ", " + second + " and " + pl.Series(draw(10**13)).cast(pl.String)
        table = pl.select(
            id=pl.int_range(SALES, dtype=pl.UInt64),
            shop=pl.Series(draw(5000), dtype=pl.UInt32),
            price=pl.Series(draw(10**6) / 100),
            day=pl.Series(draw(8000) + 11_000).cast(pl.Date),
            item=item,
            note=pl.when(pl.Series(draw(5)) > 0).then(note),
        )
        WRITERS[kind](table, path)

    return inputs.cached(f"sales.{inputs.SEED}.{kind}", make)


def read(use: str, kind: str, path: Path | None = None) -> Workload:
    path, schema, db = path or sales(kind), pl.read_parquet_schema(sales("parquet")), duck()
    files = quoted(path / "*" if path.is_dir() else path)
    source, scan = {
        "csv": (
            f"read_csv({files}, columns={SQL_TYPES}, header=true, auto_detect=false)",
            pl.scan_csv(path, schema=schema),
        ),
        "jsonl": (f"read_ndjson({files}, columns={SQL_TYPES})", pl.scan_ndjson(path, schema=schema)),
        "parquet": (f"read_parquet({files})", pl.scan_parquet(path)),
    }[kind]
    sql, plan = digest(f"select {USES[use][0]} v from {source}", lambda: scan.select(v=USES[use][1]))
    return Workload(
        ours("files", use, path),
        {"DuckDB": call(lambda: db.sql(sql).fetchall()), "Polars": call(lambda: streamed(plan()))},
    )


def write(kind: str) -> Workload:
    table, out = pl.read_parquet(sales("parquet")), inputs.HOME / f"written.{kind}"
    db = duck(None, sales=table)

    def afresh(job: Callable[[], object]) -> Rows:
        out.unlink(missing_ok=True)
        job()
        return []

    copy = f"copy sales to {quoted(out)} (format {kind.removesuffix('l')})"
    peers = {
        "DuckDB": call(lambda: afresh(lambda: db.sql(copy))),
        "Polars": call(lambda: afresh(lambda: WRITERS[kind](table, out))),
    }
    return Workload(
        ours("files", "write", sales("parquet"), out),
        peers,
        digest=lambda: read("read", kind, out).peers["DuckDB"](1).rows,
    )


def small_files() -> Workload:
    def make(folder: Path) -> None:
        folder.mkdir()
        for number, part in enumerate(pl.read_parquet(sales("parquet")).iter_slices(SALES // 10_000)):
            part.write_csv(folder / f"{number:05}.csv")

    return read("read", "csv", inputs.cached(f"small-files.{inputs.SEED}", make))


def compressed() -> Workload:
    def make(path: Path) -> None:
        with path.open("wb") as out:
            subprocess.run(["gzip", "-1c", sales("csv")], stdout=out, check=True)

    return read("read", "csv", inputs.cached(f"sales.{inputs.SEED}.csv.gz", make))


def from_csv(job: str, rows: int, budget_mib: int | None = None, self_timed: bool = True) -> Workload:
    """Only DuckDB keeps a budget, and is the one peer under it."""
    db, paths = duck(budget_mib), []
    for name, table in zip("ab", tables(rows=rows)[: 2 if job == "join" else 1]):
        paths.append(inputs.cached(table.with_suffix(".csv").name, pl.scan_parquet(table).sink_csv))
        db.sql(
            f"create view {name} as from read_csv({quoted(paths[-1])}, columns={{k: ubigint, v: ubigint}}, header=true, auto_detect=false)"
        )
    work = Workload(ours("files", job, *paths, budget_mib=budget_mib, self_timed=self_timed), {})
    if job == "sort":
        work.peers["DuckDB"] = call(lambda: every_thousandth(db.sql("select v from a order by k").pl()["v"]))
        return work
    sql, plan = keyed(job, ["k", "v"])
    work.peers["DuckDB"] = call(lambda: db.sql(sql).fetchall())
    if not budget_mib:
        scans = [pl.scan_csv(path, schema={"k": pl.UInt64, "v": pl.UInt64}) for path in paths]
        work.peers["Polars"] = call(lambda: streamed(plan(*scans)))
    return work


WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{f"files: {use} {kind}": partial(read, use, kind) for use in USES for kind in WRITERS},
    **{f"files: write {kind}": partial(write, kind) for kind in WRITERS},
    "files: read 10,000 small csv": small_files,
    "files: read csv.gz": compressed,
    **{f"files: {job} in 256 MiB": partial(from_csv, job, 4 * ROWS, 256) for job in ("sum", "join")},
    "files: sum of 1,000 rows, cold process": partial(from_csv, "sum", 1000, self_timed=False),
    "files: sum, cold process": partial(from_csv, "sum", ROWS, self_timed=False),
}
