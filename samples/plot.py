"""Plots the second founding case with Polars: what a task took from each rank, and what the others then waited.

samples/case 2
target/python/bin/python samples/plot.py case-2/bad case-2.png
"""

import sys
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

BIN_NS = 100_000_000


def table(archive: Path, name: str) -> pl.LazyFrame:
    return pl.scan_parquet(archive / name / "*.parquet")


def shares(rows: pl.LazyFrame, start_ns: int) -> pl.DataFrame:
    """Each rank's rows as a share of every tenth of a second."""
    second = ((pl.col("start_ns") - start_ns) // BIN_NS * BIN_NS / 1e9).alias("second")
    share = (pl.col("duration_ns").sum() / BIN_NS).alias("share")
    return rows.drop_nulls("rank").group_by("rank", second).agg(share).sort("rank", "second").collect()


def plot(archive: Path, picture: Path) -> None:
    start_ns = table(archive, "runs").collect()["start_ns"][0]
    preempted = table(archive, "off_cpu").filter(pl.col("reason") == "preempted")
    thief = (
        preempted.group_by("taken_by").agg(pl.col("duration_ns").sum()).sort("duration_ns").collect()[-1, 0]
    )
    panels = {
        f"CPU lost to {thief}": preempted.filter(pl.col("taken_by") == thief),
        "time in MPI_Allreduce": table(archive, "mpi_calls").filter(pl.col("function") == "MPI_Allreduce"),
    }
    figure = Figure(layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(2, sharex=True, sharey=True), panels.items(), strict=True):
        for (rank,), own in shares(rows, start_ns).group_by("rank", maintain_order=True):
            axes.plot(own["second"], own["share"], label=f"rank {rank}", color=f"C{rank}")
        axes.set(title=title, ylabel="share of the time")
        axes.legend()
    figure.supxlabel("seconds into the run")
    figure.savefig(picture)
    print(f"{picture} shows {thief}")


if __name__ == "__main__":
    plot(Path(sys.argv[1]), Path(sys.argv[2]))
