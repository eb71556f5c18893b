//! Archives of every released format open whole. The files under `tests/archives` are never rewritten.

use crate::support::*;
use serde_json::{Value, json};

/// How many rows each captured table has.
fn counts(lab: &Lab, archive: &str) -> Value {
    let count = |table: &tracecap_schemas::Table| format!("(SELECT count(*) FROM {0}) AS {0}", table.name);
    let query =
        format!("SELECT {}", tracecap_schemas::tables::captured().map(count).collect::<Vec<_>>().join(", "));
    let output = succeed(lab.command(&format!("tracecap sql {archive} --format json -c")).arg(query));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()[0].take()
}

#[test]
fn version_1() {
    let lab = Lab::as_caller();
    succeed(lab.command("cp -r").arg(in_repository("tests/archives/1")).arg("."));
    let expected: Value =
        serde_json::from_slice(&std::fs::read(lab.path("1/expected.json")).unwrap()).unwrap();
    for (name, expected) in expected.as_object().unwrap() {
        let report = lab.json(&format!("tracecap report 1/{name} --format json"));
        assert_eq!(
            (&report["damage"], &report["findings"][0]["cause"]),
            (&json!([]), &expected["cause"]),
            "{name}"
        );
        let counts = counts(&lab, &format!("1/{name}"));
        expected["rows"]
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(table, rows)| assert_eq!(counts[table], *rows, "{table} of {name}"));
    }
}
