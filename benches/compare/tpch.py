"""TPC-H queries over CSV files."""

from datetime import date
from pathlib import Path

import polars as pl
from polars import col

from engines import Engine, call, duck, fusion, fusion_rows, quoted, streamed

REVENUE = "sum(l_extendedprice * (1 - l_discount))"
SQL = {
    1: f"""select l_returnflag, l_linestatus, sum(l_quantity) q, sum(l_extendedprice) p, {REVENUE} r,
        sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) c, avg(l_quantity) aq, avg(l_extendedprice) ap,
        avg(l_discount) ad, count(*) from lineitem where l_shipdate <= date '1998-09-02' group by 1, 2 order by 1, 2""",
    3: f"""select l_orderkey, {REVENUE} r, o_orderdate, o_shippriority from customer, orders, lineitem
        where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
        and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
        group by 1, 3, 4 order by r desc, o_orderdate limit 10""",
    4: """select o_orderpriority, count(*) from orders
        where o_orderdate >= date '1993-07-01' and o_orderdate < date '1993-10-01' and exists
        (select * from lineitem where l_orderkey = o_orderkey and l_commitdate < l_receiptdate) group by 1 order by 1""",
    13: """select n, count(*) d from (select c_custkey, count(o_orderkey) n from customer left join orders
        on c_custkey = o_custkey and o_comment not like '%special%requests%' group by 1) group by 1 order by d desc, n desc""",
    18: """select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, q from customer, orders,
        (select l_orderkey, sum(l_quantity) q from lineitem group by 1 having sum(l_quantity) > 300) big
        where c_custkey = o_custkey and o_orderkey = l_orderkey order by o_totalprice desc, o_orderdate limit 100""",
}


def on_polars(query: int, folder: Path) -> pl.LazyFrame:
    customer, orders, lineitem = (
        pl.scan_csv(folder / f"{name}.csv", try_parse_dates=True) for name in ("customer", "orders", "lineitem")
    )
    revenue = col("l_extendedprice") * (1 - col("l_discount"))
    if query == 1:
        sums = {"q": col("l_quantity"), "p": col("l_extendedprice"), "r": revenue, "c": revenue * (1 + col("l_tax"))}
        means = {"aq": col("l_quantity"), "ap": col("l_extendedprice"), "ad": col("l_discount")}
        columns = {k: v.sum() for k, v in sums.items()} | {k: v.mean() for k, v in means.items()}
        shipped = lineitem.filter(col("l_shipdate") <= date(1998, 9, 2))
        return (
            shipped.group_by("l_returnflag", "l_linestatus")
            .agg(**columns, n=pl.len())
            .sort("l_returnflag", "l_linestatus")
        )
    if query == 3:
        day = date(1995, 3, 15)
        placed = customer.filter(col("c_mktsegment") == "BUILDING").join(
            orders.filter(col("o_orderdate") < day), left_on="c_custkey", right_on="o_custkey"
        )
        joined = placed.join(lineitem.filter(col("l_shipdate") > day), left_on="o_orderkey", right_on="l_orderkey")
        totals = joined.group_by("o_orderkey", "o_orderdate", "o_shippriority").agg(r=revenue.sum())
        top = totals.sort(["r", "o_orderdate"], descending=[True, False]).head(10)
        return top.select("o_orderkey", "r", "o_orderdate", "o_shippriority")
    if query == 4:
        quarter = orders.filter(col("o_orderdate").is_between(date(1993, 7, 1), date(1993, 10, 1), closed="left"))
        late = lineitem.filter(col("l_commitdate") < col("l_receiptdate"))
        hit = quarter.join(late, left_on="o_orderkey", right_on="l_orderkey", how="semi")
        return hit.group_by("o_orderpriority").len().sort("o_orderpriority")
    if query == 13:
        usual = orders.filter(~col("o_comment").str.contains("special.*requests"))
        joined = customer.join(usual, left_on="c_custkey", right_on="o_custkey", how="left")
        counts = joined.group_by("c_custkey").agg(n=col("o_orderkey").count())
        return counts.group_by("n").len().sort(["len", "n"], descending=True)
    big = lineitem.group_by("l_orderkey").agg(q=col("l_quantity").sum()).filter(col("q") > 300)
    joined = orders.join(big, left_on="o_orderkey", right_on="l_orderkey").join(
        customer, left_on="o_custkey", right_on="c_custkey"
    )
    top = joined.sort(["o_totalprice", "o_orderdate"], descending=[True, False]).head(100)
    return top.select("c_name", "o_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "q")


def peers(query: int, folder: Path) -> dict[str, Engine]:
    db, context, sql = duck(), fusion(), SQL[query]
    for name in ("customer", "orders", "lineitem"):
        path = folder / f"{name}.csv"
        types = {row[0]: row[1] for row in db.sql(f"describe from {quoted(path)}").fetchall()}
        options = f"""columns={types}, header=true, quote='"', auto_detect=false"""
        db.sql(f"create view {name} as from read_csv({quoted(path)}, {options})")
        context.register_csv(name, str(path))
    plan = on_polars(query, folder)
    return {
        "DuckDB": call(lambda: db.sql(sql).fetchall()),
        "Polars": call(lambda: streamed(plan)),
        "DataFusion": call(lambda: fusion_rows(context, sql)),
    }
