"""Rewrites one host's times in an archive, as if its clock were a minute ahead and 100 ppm fast."""

import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet

archive, host, times = Path(sys.argv[1]), sys.argv[2], sys.argv[3].split(",")
start = pyarrow.parquet.read_table(archive / "runs")["start_ns"][0].as_py()


def shifted(ns):
    return None if ns is None else ns + 60 * 10**9 + (ns - start) // 10_000


for file in archive.glob(f"*/{host}-*.parquet"):
    table = pyarrow.parquet.read_table(file)
    for index, field in enumerate(table.schema):
        values = table[field.name].to_pylist()
        if field.name in times:
            table = table.set_column(index, field, pyarrow.array(map(shifted, values), field.type))
        elif field.name == "duration_ns":
            table = table.set_column(index, field, pyarrow.array([ns + ns // 10_000 for ns in values]))
    pyarrow.parquet.write_table(table, file, compression="zstd", use_compliant_nested_type=False)
