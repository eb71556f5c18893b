//! Each founding case, by its one command. `tests/simulated/cases.rs` has the parts that take a real fabric.

use crate::diagnosis::TRIES;
use crate::support::*;
use crate::terminal::Terminal;
use serde_json::Value;

/// The comparison, and its finding of `cause`, whose summary has all of `phrases`.
#[track_caller]
fn case(number: &str, cause: &str, phrases: &[&str]) -> (Value, Value) {
    let lab = Lab::as_caller();
    let mut compared = Value::Null;
    // Other work on this machine may cost more than a failure does, and is then rightly listed before it.
    for _ in 0..TRIES {
        let _ = std::fs::remove_dir_all(lab.path(&format!("case-{number}")));
        let mut command = lab.program(in_repository("samples/case"));
        let output =
            succeed(command.env("TRACECAP", lab.path("tracecap")).args([number, "--format", "json"]));
        compared = serde_json::from_slice(&output.stdout).unwrap();
        let report = lab.json(&format!("tracecap report case-{number}/bad --format json"));
        let place =
            report["findings"].as_array().unwrap().iter().position(|finding| finding["cause"] == cause);
        if place.is_none_or(|place| place < 3) {
            break;
        }
    }
    let found = compared["findings"].as_array().unwrap().iter().find(|finding| finding["cause"] == cause);
    let found = found.unwrap_or_else(|| panic!("{compared:#}")).clone();
    assert!(phrases.iter().all(|phrase| found["summary"].as_str().unwrap().contains(phrase)), "{found:#}");
    let mut evidence = lab.command(&format!("tracecap sql case-{number}/bad --format json -c"));
    assert!(succeed(evidence.arg(found["evidence_sql"].as_str().unwrap())).stdout.contains(&b'{'));
    let tui = Terminal::open(&lab, &format!("tracecap tui case-{number}/bad"));
    let screen = tui.shows(&[&format!(". {cause} ")]);
    let place = screen.lines().skip(2).position(|line| line.contains(&format!(". {cause} "))).unwrap();
    assert!(place < 3, "{screen}");
    assert!(!tui.press(&("Down ".repeat(place) + "e")).shows(&["SELECT", " row"]).contains("\n0 rows"));
    (compared, found)
}

fn has_change(compared: &Value, name: &str) -> bool {
    compared["changes"].as_array().unwrap().iter().any(|change| change["name"] == name)
}

#[test]
fn lazy_connects_that_are_as_slow_in_the_good_run() {
    let (compared, _) = case("1", "connection-setup", &["request to accept", "set off by MPI_"]);
    assert!(has_change(&compared, "ranks"), "{compared:#}");
}

#[test]
fn a_thief_on_a_full_node() {
    case("2", "cpu-contention", &["Rank 1", "indexer", "MPI_Allreduce"]);
}

#[test]
fn shared_memory_on_a_network_mount() {
    let (compared, _) = case("3", "shm-backing", &["vader_segment", "on 9p"]);
    assert!(has_change(&compared, "MPI's shared memory"), "{compared:#}");
    let in_good_run =
        compared["by_cause"].as_array().unwrap().iter().find(|cause| cause["name"] == "shm-backing");
    assert_eq!(in_good_run.unwrap()["base_s"], 0.0);
}

#[test]
fn a_limit_on_multicast_joins() {
    let (_, found) = case("4", "multicast-join", &["held 56 memberships"]);
    assert_eq!(found["culprit"], "239.1.1.1");
}

#[test]
fn registrations_that_fail_under_mpi() {
    let (compared, found) = case("5", "registration-failure", &["ENOMEM", "locked-memory limit"]);
    assert_eq!(found["culprit"], "memlock");
    assert!(has_change(&compared, "limit locked_memory"), "{compared:#}");
}
