"""The wide comparison. Each case differs in one thing from ten million pairs of integers in memory, with a million keys."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from polars import col

import inputs
from engines import Engine, Rows, Workload, call, duck, in_memory, process
from inputs import Integers, scatter

ROWS = 10_000_000
Plan = Callable[..., pl.LazyFrame]


def ours(*args: object, budget_mib: int | None = None, self_timed: bool = True) -> Callable[[int], Engine]:
    memory = ["--memory-mib", budget_mib] if budget_mib else []
    return lambda threads: process("target/release/sweep", *args, *memory, "--threads", threads, self_timed=self_timed)


# Which of so many keys each row has.
SPREADS: dict[str, Callable[[np.random.Generator, int, int], Integers]] = {
    "uniform": lambda rng, rows, keys: rng.integers(0, keys, rows),
    "skewed": lambda rng, rows, keys: (keys ** rng.random(rows)).astype(np.int64) - 1,
    "one hot": lambda rng, rows, keys: rng.integers(0, keys, rows) * (rng.random(rows) < 0.5),
    "clustered": lambda rng, rows, keys: rng.permutation(keys).repeat(rows // keys),
    "shifting": lambda rng, rows, keys: np.concatenate([rng.integers(0, n, rows // 2) for n in (100, keys)]),
}


def scattered(ids: Integers) -> pl.Series:
    return pl.Series(scatter(ids))


# A type of row, and the key columns for keys' numbers.
KEYS: dict[str, tuple[str, Callable[[Integers], dict[str, pl.Series]]]] = {
    "integer": ("integer", lambda ids: {"k": scattered(ids)}),
    "dense": ("integer", lambda ids: {"k": pl.Series(ids, dtype=pl.UInt64)}),
    # They differ only in their high bits, which defeats a weak hash, and crowd at one end of their range.
    "adversarial": ("integer", lambda ids: {"k": pl.Series(ids.astype(np.uint64) ** 2 << np.uint64(23))}),
    "short string": ("text", lambda ids: {"k": (scattered(ids) % 10**12).cast(pl.String)}),
    "long string": ("text", lambda ids: {"k": "https://example.com/catalogue/items/" + scattered(ids).cast(pl.String)}),
    "tuple": ("tuple", lambda ids: {"k": pl.Series(ids % 1000, dtype=pl.UInt32), "l": scattered(ids // 1000)}),
    "derived": (
        "derived",
        lambda ids: {"k": "land " + pl.Series(ids % 200).cast(pl.String), "l": pl.Series(ids // 200, dtype=pl.UInt32)},
    ),
    "wide": ("wide", lambda ids: {"k": scattered(ids)}),
}


def tables(keys: str = "integer", spread: str = "uniform", rows: int = ROWS, by_key: bool = True) -> list[Path]:
    """A table, and one with a row for each of its keys but the first tenth, and for as many others.

    With `by_key` a row's values follow from its key, so that the order of ties cannot matter.
    """
    count, rng = rows // 10, np.random.default_rng(inputs.SEED)

    def make(ids: Callable[[], Integers], path: Path) -> None:
        numbers = ids()
        values = scatter(numbers + 7 if by_key else rng.permutation(len(numbers))) >> np.uint64(36)
        table = pl.DataFrame(KEYS[keys][1](numbers) | {"v": pl.Series(values)})
        if keys == "wide":
            table = table.with_columns(
                **{name: col("v") // n for n, name in enumerate("abcd", 2)}, note="x" * 40 + col("v").cast(pl.String)
            )
        (table.sort("k") if spread == "sorted" else table).write_parquet(path)

    sides = [
        lambda: SPREADS.get(spread, SPREADS["uniform"])(rng, rows, count),
        lambda: rng.permutation(count) + count // 10,
    ]
    name = f"{keys}-{spread}-{rows}-{by_key}.{inputs.SEED}".replace(" ", "-")
    return [inputs.cached(f"{name}.{side}.parquet", partial(make, ids)) for side, ids in zip("ab", sides)]


def digest(sql: str, plan: Plan) -> tuple[str, Plan]:
    """The number and the sum of what a query gives as `v`."""
    return f"select count(*), sum(v) from ({sql})", lambda *frames: plan(*frames).select(pl.len(), col("v").sum())


def every_thousandth(values: pl.Series) -> Rows:
    return [(len(values), values.gather_every(1000).sum())]


def keyed(job: str, columns: list[str]) -> tuple[str, Plan]:
    """A sum or a join on a table with these columns."""
    key, names = [name for name in columns if name in "kl"], [name for name in columns if name in "vabcd"]

    def number(table: str, suffix: str = "") -> tuple[str, pl.Expr]:
        sql, value = "+".join(f"{table}.{name}" for name in names), pl.sum_horizontal(name + suffix for name in names)
        return (
            (f"{sql} + length({table}.note)", value + col("note" + suffix).str.len_bytes())
            if "note" in columns
            else (sql, value)
        )

    (a_sql, a_value), (b_sql, b_value) = number("a"), number("b", "_right")
    if job == "sum":
        return digest(
            f"select sum({a_sql}) v from a group by {','.join(key)}", lambda a: a.group_by(key).agg(v=a_value.sum())
        )
    return digest(
        f"select {a_sql} + {b_sql} v from a join b using ({','.join(key)})",
        lambda a, b: a.join(b, on=key).select(v=a_value + b_value),
    )


def shape(job: str, keys: str = "integer", spread: str = "uniform", rows: int = ROWS) -> Workload:
    paths = tables(keys, spread, rows)[: 2 if job == "join" else 1]
    loaded = [pl.read_parquet(path) for path in paths]
    if job != "sort":
        return Workload(ours(KEYS[keys][0], job, *paths), in_memory(*keyed(job, loaded[0].columns), *loaded))
    a, key = loaded[0], [name for name in "kl" if name in loaded[0].columns]
    db = duck(None, a=a)

    def values(table: pl.DataFrame) -> Rows:
        notes = col("note").str.len_bytes() if keys == "wide" else 0
        return every_thousandth(table.select(pl.sum_horizontal(col("^[vabcd]$")) + notes).to_series())

    sql = f"select * exclude ({','.join(key)}) from a order by {','.join(key)}"
    return Workload(
        ours(KEYS[keys][0], job, *paths),
        {"DuckDB": call(lambda: values(db.sql(sql).pl())), "Polars": call(lambda: values(a.sort(key)))},
    )


def outer(how: str, polars_how: str) -> tuple[str, Plan]:
    sql = f"select coalesce(a.v, 0) + coalesce(b.v, 0) v from a {how} join b on a.k = b.k"
    return sql, lambda a, b: a.join(b, on="k", how=polars_how).select(v=pl.sum_horizontal("v", "v_right"))


OPERATORS: dict[str, tuple[str, Plan]] = {
    "filter": ("select v from a where k % 3 = 0", lambda a, b: a.filter(col("k") % 3 == 0)),
    "map": ("select k % 1000 + v v from a", lambda a, b: a.select(v=col("k") % 1000 + col("v"))),
    "flat_map": (
        "select k % 1000 v from a union all select v from a",
        lambda a, b: pl.concat([a.select(v=col("k") % 1000), a.select("v")]),
    ),
    "chain": ("select v from a union all select v from b", lambda a, b: pl.concat([a, b])),
    "limit": (
        "select 1 v from a where k % 1000 = 0 limit 1000",
        lambda a, b: a.filter(col("k") % 1000 == 0).head(1000).with_columns(v=1),
    ),
    "skip": (
        "select v from a order by v limit 1000 offset 1000",
        lambda a, b: a.bottom_k(2000, by="v").sort("v").slice(1000),
    ),
    "distinct": (
        "select k % 1000 v from (select distinct k from a)",
        lambda a, b: a.select("k").unique().select(v=col("k") % 1000),
    ),
    "count_by_key": (
        "select count(*) * count(*) v from a group by k",
        lambda a, b: a.group_by("k").len().select(v=col("len") ** 2),
    ),
    "min and max by key": (
        "select max(v) - min(v) v from a group by k",
        lambda a, b: a.group_by("k").agg(col("v").max() - col("v").min()),
    ),
    "group_by_key, median": (
        "select quantile_disc(v, 0.5) v from a group by k",
        lambda a, b: a.group_by("k").agg(col("v").quantile(0.5, "lower").cast(pl.UInt64)),
    ),
    "group_by_key, top 3": (
        "select unnest(max(v, 3)) v from a group by k",
        lambda a, b: a.group_by("k").agg(col("v").top_k(3)).explode("v"),
    ),
    "cogroup": (
        "select max(v) v from (select * from a union all select * from b) group by k",
        lambda a, b: pl.concat([a, b]).group_by("k").max(),
    ),
    "join": outer("inner", "inner"),
    **{f"{how}_join": outer(how, how) for how in ("left", "right", "full")},
    "semi_join": ("select v from a where k in (select k from b)", lambda a, b: a.join(b, on="k", how="semi")),
    "anti_join": (
        "select v from a where not exists (select * from b where a.k = b.k)",
        lambda a, b: a.join(b, on="k", how="anti"),
    ),
}
OPERATORS["for_each"] = OPERATORS["map"]
# Those that give their rows, in an order that only Polars promises.
COLLECTED: dict[str, Callable[[pl.DataFrame], pl.Series]] = {
    "collect": lambda a: a.lazy().select(col("k") % 1000 + col("v")).collect(engine="streaming").to_series(),
    "partition_by": lambda a: a.sort(col("k") % 64, maintain_order=True)["v"],
}


def operator(job: str) -> Workload:
    paths = tables(by_key=False)
    a, b = map(pl.read_parquet, paths)
    if job in COLLECTED:
        return Workload(ours("operator", job, *paths), {"Polars": call(lambda: every_thousandth(COLLECTED[job](a)))})
    peers = in_memory(*digest(*OPERATORS[job]), a, b)
    if job.startswith("group_by_key"):
        del peers["DataFusion"]
    return Workload(ours("operator", job, *paths), peers)


VARIED: dict[str, Callable[[str], Workload]] = {
    **{f"{rows:,} rows": partial(shape, rows=rows) for rows in (1000, 100_000, ROWS, 100_000_000)},
    **{
        f"{keys} {'rows' if keys == 'wide' else 'keys'}": partial(shape, keys=keys)
        for keys in KEYS
        if keys != "integer"
    },
    **{f"{spread} keys": partial(shape, spread=spread) for spread in [*SPREADS, "sorted"] if spread != "uniform"},
}
WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{f"operator: {job}": partial(operator, job) for job in [*OPERATORS, *COLLECTED]},
    **{f"{job}: {name}": partial(make, job) for job in ("sum", "join", "sort") for name, make in VARIED.items()},
}
