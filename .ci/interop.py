"""Parquet written by DuckDB and Polars opens in sortless, and the other way round."""

import os
import subprocess
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl

TOKEN = "00112233-4455-6677-8899-aabbccddeeff"
ROW = f"""select -7::bigint id, 'é' note, 19.99::decimal(9, 2) price, -12345678901234567890.05::decimal(30, 4) exact,
    date '1969-02-03' as day, timestamptz '1969-02-03 04:05:06.789012Z' as "at",
    timestamp '9999-12-31 23:59:59' expires, 2805::decimal(38, 18) amount,
    uuid '{TOKEN}' token
    union all select null, null, null, null, null, null, null, null, null"""
# The rows numbered 1 and 3 of `trades` in dsl/tests/jobs/parquet.rs.
EXPECTED = [
    (2**64 - 2, "é" * 9, date(1001, 1, 2), datetime(1969, 12, 31, 22, 19, 59, 999937, UTC), 1 / 7, Decimal(-(2**90))),
    (2**64 - 4, None, date(1003, 1, 2), None, 3 / 7, Decimal(-3 * 2**90)),
]


def main(directory: Path) -> None:
    duckdb.execute(f"copy ({ROW}) to '{directory}/duckdb.parquet'")
    # Polars has no UUID type.
    table = pl.read_parquet(directory / "duckdb.parquet").with_columns(token=pl.Series([TOKEN, None]))
    table.write_parquet(directory / "polars.parquet", compression="brotli")
    test = "cargo test --workspace --all-features --test jobs -- --ignored duckdb_and_polars"
    subprocess.run(test.split(), env={**os.environ, "INTEROP": str(directory)}, check=True)

    ours = directory / "sortless.parquet"
    for rows in (duckdb.read_parquet(str(ours)).fetchall(), pl.read_parquet(ours).rows()):
        assert len(rows) == 1500 and [rows[1], rows[3]] == EXPECTED, rows[:4]
    bounds = "select stats_min_value, stats_max_value from parquet_metadata(?) where path_in_schema in ('id', 'price')"
    found = [(float(low), float(high)) for low, high in duckdb.execute(bounds, [str(ours)]).fetchall()]
    assert found == [(float(2**64 - 1500), float(2**64 - 1)), (0, 1499 / 7)], found

    nanoseconds = directory / "nanoseconds.parquet"
    assert pl.read_parquet(nanoseconds).cast(pl.Int64).rows() == [(1_700_000_000_123_456_789, 1_000_000_001)]
    milliseconds = directory / "milliseconds.parquet"
    for rows in (duckdb.read_parquet(str(milliseconds)).fetchall(), pl.read_parquet(milliseconds).rows()):
        assert rows == [(datetime.fromisoformat("9999-12-31T23:59:59.999"), time(23, 59, 59, 999000))], rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
