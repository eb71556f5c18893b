//! Bad input gets an error that names the cause, and nothing is lost.

use crate::support::*;
use std::fs;

#[track_caller]
fn refused(command: &mut std::process::Command, status: i32, words: &str) -> String {
    let output = outcome(command);
    let said = text(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{command:?}: {said}");
    assert!(said.contains(words) && !said.contains("panicked"), "{command:?}: {said}");
    text(&output.stdout)
}

fn traced() -> Lab {
    let lab = Lab::new();
    lab.trace(&Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/exchange.c")));
    lab
}

#[test]
fn a_job_that_cannot_be_traced_is_not_started() {
    let lab = traced();
    refused(&mut lab.command("tracecap run"), 2, "<COMMAND>");
    refused(
        &mut lab.command("tracecap run -o new -- no-such-launcher"),
        1,
        "no-such-launcher: command not found",
    );
    refused(&mut lab.command("tracecap run -o /usr/new -- touch started"), 1, "cannot create /usr/new");
    refused(&mut lab.command("tracecap run -o run -- touch started"), 1, "run already exists");
    refused(&mut lab.command("env TRACECAP_NO_REPORT=perhaps tracecap run -- touch started"), 2, "perhaps");
    assert!(!lab.path("new").exists() && !lab.path("started").exists());
    lab.assert_whole();
}

#[test]
fn what_is_no_archive_is_named() {
    let lab = Lab::new();
    for command in ["report", "sql -c SELECT(1)"] {
        refused(&mut lab.command(&format!("tracecap {command}")), 1, "no archive in this folder");
        refused(
            &mut lab.command(&format!("tracecap {command} /usr/share/lammps")),
            1,
            "not a tracecap archive",
        );
        refused(&mut lab.command(&format!("tracecap {command} absent")), 1, "absent does not exist");
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let lab = traced();
    fs::write(lab.path("run/archive.json"), r#"{"format_version": 99, "written_by": "tracecap 9.0"}"#)
        .unwrap();
    refused(&mut lab.command("tracecap report run"), 1, "format version 99, written by tracecap 9.0");
}

#[test]
fn a_damaged_file_is_named_and_costs_only_its_rows() {
    let lab = traced();
    for table in ["mpi_calls", "processes", "communicators", "hosts", "runs"] {
        let file = fs::read_dir(lab.path("run").join(table)).unwrap().next().unwrap().unwrap().path();
        let (whole, name) =
            (fs::read(&file).unwrap(), format!("{table}/{}", file.file_name().unwrap().display()));
        let mut flipped = whole.clone();
        flipped[20] ^= 1;
        for damaged in [&whole[..whole.len() / 2], &flipped, &[]] {
            fs::write(&file, damaged).unwrap();
            let report = refused(&mut lab.command("tracecap report run"), 1, &name);
            assert!(!report.contains("no cause cost") && !report.contains("Ruled out"), "{report}");
            refused(lab.command("tracecap sql run -c").arg(format!("SELECT * FROM {table}")), 1, &name);
            let rows = outcome(
                lab.command("tracecap sql run --format csv -c").arg("SELECT count(*) > 0 AS any FROM code"),
            );
            assert_eq!(text(&rows.stdout), "any\ntrue\n");
            assert_eq!(fs::read(&file).unwrap(), damaged);
        }
        fs::remove_file(&file).unwrap();
        refused(&mut lab.command("tracecap report run"), 1, &format!("{name} is damaged (it is missing)"));
        fs::write(&file, whole).unwrap();
    }
    lab.assert_whole();
}

#[test]
fn bad_queries_and_options_say_what_is_wrong() {
    let lab = traced();
    for (query, words) in [
        ("SELEC 1", "SELEC"),
        ("SELECT * FROM mpi_call", "there are runs, mpi_calls"),
        ("SELECT rnk FROM mpi_calls", "rnk"),
        ("SELECT 1 / (rank - rank) FROM mpi_calls", "Divide by zero"),
        (" ", "empty"),
    ] {
        assert_eq!(refused(lab.command("tracecap sql -c").arg(query), 1, words), "");
    }
    refused(&mut lab.command("tracecap report --from soon"), 2, "such as 500ms");
    refused(&mut lab.command("tracecap report --from 2s --to 1s"), 2, "--to must be later");
    refused(&mut lab.command("tracecap report --from 1h"), 1, "after the end of the run");
    refused(&mut lab.command("tracecap report --ranks 5-9"), 1, "this run has ranks 0-1");
}
