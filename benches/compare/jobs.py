"""The example jobs, and the same work for each peer."""

import hashlib
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from polars import col

import inputs
import jvm
import tpch
from engines import (
    EXAMPLES,
    OUTPUT,
    RIVALS,
    THREADS,
    Engine,
    Rows,
    Workload,
    call,
    duck,
    in_memory,
    process,
    quoted,
    streamed,
)
from inputs import scatter

ROWS = 40_000_000


def example(
    args: list[object], peers: dict[str, Engine], budget_mib: int | None = None, rivals: tuple[str, ...] = ()
) -> Workload:
    """A job of sortless-examples. `rivals` are the engines of ../rivals that have it too."""
    run = partial(process, self_timed=args[0] == "pairs")
    memory = ["--memory", f"{budget_mib}MiB"] if budget_mib else []
    rival = {name: run(RIVALS, name, *args, "--threads", THREADS) for name in rivals if not budget_mib}
    peers = peers | ({"Renoir": rival["renoir"]} if "renoir" in rival else {})
    return Workload(
        lambda threads: run(EXAMPLES, *args, *memory, "--threads", threads), peers, rival.get("by-hand"), budget_mib
    )


PAIR_JOBS: dict[str, tuple[str, Callable[..., pl.LazyFrame]]] = {
    "sum": (
        "select count(*), max(s) from (select k, sum(v) s from a group by k)",
        lambda a: a.group_by("k").agg(col("v").sum()).select(pl.len(), col("v").max()),
    ),
    "join": (
        "select count(*), sum(a.v + b.v) from a join b on a.k = b.k",
        lambda a, b: a.join(b, on="k").select(pl.len(), (col("v") + col("v_right")).sum()),
    ),
    "top": (
        "select count(*), sum(v) from (select k, v from a order by v desc limit 100)",
        lambda a: a.top_k(100, by="v").select(pl.len(), col("v").sum()),
    ),
    "top-per-key": (
        "select count(*), sum(v) from (select unnest(max(v, 3)) v from a group by k)",
        lambda a: a.group_by("k").agg(col("v").top_k(3)).explode("v").select(pl.len(), col("v").sum()),
    ),
}


def table(path: Path) -> pl.DataFrame:
    records = np.fromfile(path, np.uint64).reshape(-1, 2)
    return pl.DataFrame({"k": records[:, 0].copy(), "v": records[:, 1].copy()})


def pairs(job: str, *files: Path) -> Workload:
    peers = in_memory(*PAIR_JOBS[job], *map(table, files))
    if job == "top-per-key":  # DataFusion needs a window for it, three times slower than the others
        del peers["DataFusion"]
    return example(["pairs", job, *files], peers, rivals=("by-hand", "renoir"))


def sort_pairs(path: Path) -> Workload:
    frame = table(path)

    def with_polars() -> Rows:
        keys = frame.sort("k")["k"]
        return [(len(keys), keys[0], keys[len(keys) // 2], keys[-1])]

    return example(["pairs", "sort", path], {"Polars": call(with_polars)}, rivals=("by-hand",))


def duck_lines(path: Path) -> str:
    options = "delim='\x01', quote='', escape='', header=false, auto_detect=false"
    return f"read_csv({quoted(path)}, columns={{'l': 'varchar'}}, {options})"


def polars_lines(path: Path) -> pl.LazyFrame:
    scan = pl.scan_csv(path, has_header=False, separator="\x01", quote_char=None, schema={"l": pl.String})
    return scan.fill_null("")


def wordcount(path: Path, budget_mib: int | None = None) -> Workload:
    db = duck(budget_mib)
    words = f"select unnest(string_split(replace(l, chr(9), ' '), ' ')) w from {duck_lines(path)}"
    sql = f"select w, count(*) n from ({words}) where w <> '' group by w order by n desc, w limit 20"
    split = polars_lines(path).select(col("l").str.replace_all("\t", " ", literal=True).str.split(" "))
    counts = split.explode("l").filter(col("l") != "").group_by("l").len()
    top = counts.sort(["len", "l"], descending=[True, False]).head(20)
    peers = {"DuckDB": call(lambda: db.sql(sql).fetchall())}
    if not budget_mib:
        peers["Polars"] = call(lambda: streamed(top))
    return example(["wordcount", "--top", 20, path], peers, budget_mib, ("by-hand", "renoir"))


def gnu_sort(*args: object) -> Rows:
    subprocess.run(["sort", "-o", OUTPUT, *map(str, args)], check=True, env={**os.environ, "LC_ALL": "C"})
    return []


def lines(job: str, path: Path, budget_mib: int | None = None) -> Workload:
    """`sort` or `dedup` of a file's lines into another file."""
    db, unique, source = duck(budget_mib), job == "dedup", duck_lines(path)
    query = f"select distinct l from {source}" if unique else f"select l from {source} order by l nulls first"
    copy = f"copy ({query}) to {quoted(OUTPUT)} (header false, delimiter '\x01', quote '', escape '')"
    frame = polars_lines(path).unique() if unique else polars_lines(path).sort("l")
    options = [*["-u"] * unique, f"-S{budget_mib or 8192}M", f"--parallel={THREADS}", "-T", inputs.HOME]

    def with_polars() -> Rows:
        frame.sink_csv(OUTPUT, include_header=False, quote_style="never")
        return []

    def digest() -> Rows:
        if unique:
            gnu_sort("-S4G", OUTPUT)
        with OUTPUT.open("rb") as written:
            return [(hashlib.file_digest(written, "sha256").hexdigest(),)]

    peers = {"GNU sort": call(lambda: gnu_sort(*options, path)), "DuckDB": call(lambda: db.execute(copy).fetchall())}
    if not budget_mib:
        peers["Polars"] = call(with_polars)
    work = example([job, path, "--output", OUTPUT], peers, budget_mib, ("by-hand",))
    work.digest = digest
    return work


def query(number: int) -> Workload:
    return example(["tpch", number, inputs.tpch(1)], tpch.peers(number, inputs.tpch(1)))


def pagerank(path: Path, iterations: int = 10) -> Workload:
    def with_duckdb() -> Rows:
        db = duck()
        db.sql(f"""create table e as from read_csv({quoted(path)}, delim=' ', columns={{'s': 'bigint', 't': 'bigint'}}, auto_detect=false);
            create table v as select id, sum(o)::int deg from (select s id, 1 o from e union all select t, 0 from e) group by id""")
        n = db.sql("select count(*) from v").fetchall()[0][0]
        db.sql(f"create table r as select id, deg, 1 / {n}::double as rank from v")
        for _ in range(iterations):
            lost = db.sql("select coalesce(sum(rank), 0) from r where deg = 0").fetchall()[0][0]
            db.sql(f"""create or replace table r as select id, deg, {(0.15 + 0.85 * lost) / n}::double + 0.85 * coalesce(c, 0) as rank
                from v left join (select t, sum(w) c from e join (select id, rank / deg w from r where deg > 0) on s = id group by t) on t = id""")
        return db.sql("select id, rank from r order by rank desc, id limit 10").fetchall()

    def with_polars() -> Rows:
        links = pl.read_csv(path, separator=" ", has_header=False, schema={"s": pl.Int64, "t": pl.Int64}).lazy()
        ends = pl.concat([links.select(id="s", o=1), links.select(id="t", o=0)])
        pages = ends.group_by("id").agg(deg=col("o").sum()).collect(engine="streaming")
        ranks = pages.with_columns(rank=1 / len(pages))
        for _ in range(iterations):
            lost = float(ranks.filter(col("deg") == 0)["rank"].sum())
            shares = ranks.lazy().filter(col("deg") > 0).select(s="id", w=col("rank") / col("deg"))
            sums = links.join(shares, on="s").group_by("t").agg(col("w").sum())
            rank = (0.15 + 0.85 * lost) / len(pages) + 0.85 * col("w").fill_null(0)
            joined = pages.lazy().join(sums, left_on="id", right_on="t", how="left")
            ranks = joined.select("id", "deg", rank=rank).collect(engine="streaming")
        return ranks.sort(["rank", "id"], descending=[True, False]).head(10).select("id", "rank").rows()

    args = ["pagerank", "--iterations", iterations, "--top", 10, path]
    return example(args, {"DuckDB": call(with_duckdb), "Polars": call(with_polars)}, rivals=("by-hand",))


def uniform(keys: int) -> Path:
    return inputs.pairs(f"uniform-{keys}", lambda rng: scatter(rng.integers(0, keys, ROWS)))


def unique(keys: int) -> Path:
    return inputs.pairs(f"unique-{keys}", lambda rng: scatter(rng.permutation(keys)))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "sum-1e3": lambda: pairs("sum", uniform(10**3)),
    "sum-1e6": lambda: pairs("sum", uniform(10**6)),
    "sum-2e7": lambda: pairs("sum", uniform(2 * 10**7)),
    "join-small": lambda: pairs("join", uniform(10**6), unique(10**4)),
    "join-large": lambda: pairs("join", uniform(10**7), unique(10**7)),
    "top": lambda: pairs("top", uniform(10**6)),
    "top-per-key": lambda: pairs("top-per-key", uniform(10**6)),
    "sort": lambda: sort_pairs(uniform(2 * 10**7)),
    "wordcount": lambda: wordcount(inputs.text()),
    "dedup-lines": lambda: lines("dedup", inputs.text()),
    "sort-lines": lambda: lines("sort", inputs.text()),
    **{f"tpch-q{q}": partial(query, q) for q in tpch.SQL},
    "pagerank": lambda: pagerank(inputs.graph(2_000_000, 20_000_000)),
    "wordcount-256m": lambda: wordcount(inputs.text(), 256),
    "dedup-lines-256m": lambda: lines("dedup", inputs.text(), 256),
    "sort-lines-256m": lambda: lines("sort", inputs.text(), 256),
}

JVM_WORKLOADS: dict[str, Callable[[], Workload]] = {
    "jvm-wordcount": lambda: example(["wordcount", "--top", 20, inputs.text()], jvm.peers(inputs.text())),
}
