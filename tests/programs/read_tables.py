"""Prints, as JSON, how many rows pyarrow, Polars and DuckDB find in each table of an archive."""

import json
import sys
from pathlib import Path

import duckdb
import polars
import pyarrow.parquet

counts = {}
for table in Path(sys.argv[1]).iterdir():
    if list(table.glob("*.parquet")):
        files = f"{table}/*.parquet"
        counts[table.name] = [
            pyarrow.parquet.read_table(table).num_rows,
            polars.read_parquet(files).height,
            len(duckdb.read_parquet(files).fetchall()),
        ]
print(json.dumps(counts))
