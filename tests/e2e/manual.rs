//! The manual agrees with the code.

use crate::support::*;
use std::fmt::Write;
use tracecap_schemas::tables::{DERIVED, captured};

fn table_reference() -> String {
    let mut page = String::from(
        "# Tables\n\nGenerated from `schemas` by `UPDATE_DOCS=1 tests/run manual`. In SQL every table also has `run`, the \
         archive's name.\nColumns that end in `_ns` are nanoseconds; times count from 1970.\n",
    );
    for (kind, tables) in [("Captured", captured().collect()), ("Derived", DERIVED.to_vec())] {
        writeln!(page, "\n## {kind}").unwrap();
        for table in tables {
            writeln!(
                page,
                "\n### {}\n\n{}\n\n| Column | Type | Meaning |\n|---|---|---|",
                table.name,
                table.doc.trim()
            )
            .unwrap();
            for column in table.columns {
                let data_type = (column.data_type)().to_string();
                let data_type = data_type.split('(').next().unwrap().to_lowercase().replace("utf8", "text");
                let null = if column.nullable { " or null" } else { "" };
                writeln!(page, "| `{}` | {data_type}{null} | {} |", column.name, column.doc.trim()).unwrap();
            }
        }
    }
    page
}

#[test]
fn the_table_reference_is_current() {
    let path = in_repository("docs/tables.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, table_reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == table_reference(),
        "run `UPDATE_DOCS=1 tests/run manual`"
    );
}
