"""Checks that pyarrow, Polars and DuckDB find in each table the rows of ./TABLE.parquet, and prints the counts."""

import json
import sys
from pathlib import Path

import duckdb
import polars
import pyarrow.parquet


def plain(table):
    """Polars has no maps, and reads them as lists of pairs."""

    def value(cell):
        if (
            isinstance(cell, list)
            and cell
            and isinstance(cell[0], dict)
            and cell[0].keys() == {"key", "value"}
        ):
            return {pair["key"]: pair["value"] for pair in cell}
        return None if cell in ([], {}) else cell

    rows = [
        {name: value(cell) for name, cell in row.items()} for row in table.to_pylist(maps_as_pydicts="strict")
    ]
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


counts = {}
for table in Path(sys.argv[1]).iterdir():
    if list(table.glob("*.parquet")):
        files, ours = f"{table}/*.parquet", pyarrow.parquet.read_table(f"{table.name}.parquet")
        # SQL adds each connection's peer.
        ours = plain(ours.drop_columns([name for name in ours.column_names if name.startswith("peer_")]))
        assert plain(pyarrow.parquet.read_table(table)) == ours, table
        assert plain(polars.read_parquet(files).to_arrow()) == ours, table
        assert plain(pyarrow.table(duckdb.read_parquet(files))) == ours, table
        counts[table.name] = len(ours)
print(json.dumps(counts))
