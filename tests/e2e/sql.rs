//! Queries, their formats, and other readers of the same files.

use crate::support::*;
use serde_json::{Value, json};

fn traced(lab: Lab) -> Lab {
    lab.trace(&Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "samples/load-imbalance.c")));
    lab
}

#[test]
fn every_table_has_run_and_other_readers_agree() {
    let lab = traced(Lab::as_caller());
    for table in tracecap_schemas::tables::captured().map(|table| table.name) {
        let rows = succeed(
            lab.command("tracecap sql --format parquet -c")
                .arg(format!("SELECT * EXCLUDE run FROM {table} WHERE run = 'run'")),
        );
        std::fs::write(lab.path(&format!("{table}.parquet")), rows.stdout).unwrap();
    }
    let mut python = lab.program(in_repository("target/python/bin/python"));
    let counts = succeed(python.arg(in_repository("tests/programs/read_tables.py")).arg("run"));
    let counts: Value = serde_json::from_slice(&counts.stdout).unwrap();
    assert_eq!([&counts["mpi_calls"], &counts["processes"]], [404, 2]);
    assert_eq!(
        lab.number("SELECT count(*) FROM collectives WHERE function = 'MPI_Allreduce' AND run = 'run'"),
        200
    );
    let report = lab.report();
    assert_eq!(lab.sql("SELECT * EXCLUDE run FROM findings"), *report["findings"].as_array().unwrap());
    let waited = lab.number("SELECT sum(duration_ns) FROM stalls") as f64 / 1e9;
    let stated = report["profile"]["time"]["waiting"].as_f64().unwrap() * 2.0 * wall_s(&report);
    assert!((waited - stated).abs() < 1e-3, "stalls hold {waited} s, and the report {stated} s");
}

#[test]
fn formats_keep_text_as_text() {
    let lab = traced(Lab::new());
    let query = "SELECT '=1+1' AS a, -1 AS b, chr(27) || '[2J' AS c, NULL AS d, round(1.26, 1) AS e";
    let shown =
        |format: &str| succeed(lab.command(&format!("tracecap sql --format {format} -c")).arg(query)).stdout;
    assert_eq!(text(&shown("csv")), "a,b,c,d,e\n'=1+1,-1,\u{1b}[2J,,1.3\n");
    assert!(text(&shown("table")).contains("| =1+1 | -1 | \\u{1b}[2J | NULL | 1.3 |"));
    assert_eq!(lab.sql(query), [json!({"a": "=1+1", "b": -1, "c": "\u{1b}[2J", "d": null, "e": 1.3})]);
    assert!(lab.sql("SELECT * FROM runs WHERE false").is_empty());
    std::fs::write(lab.path("out.parquet"), shown("parquet")).unwrap();
    assert_eq!(
        lab.sql("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'out.parquet'; SELECT * FROM t"),
        lab.sql(query)
    );

    let piped = succeed(lab.command("sh -c").arg(
        r"printf '\357\273\277-- note\r\nselect COUNT(*) n\r\nfrom RUNS;\r\n' | tracecap sql --format csv",
    ));
    assert_eq!(text(&piped.stdout), "n\n1\n");
    let hostile = succeed(lab.command("tracecap run -- true").arg("\u{1b}[2J"));
    assert!(!text(&hostile.stderr).contains('\u{1b}'));
}

#[test]
fn any_column_sorts_by_its_position() {
    let lab = traced(Lab::new());
    let query =
        "SELECT x, sum(y) / 2 FROM (VALUES (1, 2), (2, 6), (3, 4)) t(x, y) GROUP BY 1 ORDER BY 2 DESC";
    let rows = succeed(lab.command("tracecap sql --format csv -c").arg(query));
    assert_eq!(text(&rows.stdout), "x,sum(y) / 2\n2,3\n3,2\n1,1\n");
}

#[test]
fn a_folder_of_archives_is_one_set_of_tables() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/exchange.c"));
    for name in ["site/a", "site/may/b #1"] {
        succeed(lab.command("tracecap run -o").arg(name).arg("--").args(job.split(' ')));
    }
    let query = "SELECT run, count(*) AS n FROM messages JOIN runs USING (run) GROUP BY run ORDER BY run";
    let rows = succeed(lab.command("tracecap sql site site/a --format csv -c").arg(query));
    assert_eq!(text(&rows.stdout), "run,n\na,5\nb #1,5\n");
}

#[test]
fn the_polars_sample_plots_a_founding_case() {
    let lab = Lab::as_caller();
    lab.trace(&Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "samples/cpu-contention.c")));
    let mut python = lab.program(in_repository("target/python/bin/python"));
    assert_says(
        succeed(python.arg(in_repository("samples/plot.py")).args(["run", "plot.png"])).stdout,
        &["shows indexer"],
    );
    assert!(std::fs::read(lab.path("plot.png")).unwrap().starts_with(b"\x89PNG"));
}
