//! What looks like a fault is told from the fault, and a finding's remedy removes it.

use crate::diagnosis::{Perf, eventually, is_healthy};
use crate::support::*;
use serde_json::{Value, json};

fn harmless(kind: &str, ranks: usize, expected: impl Fn(&Value) -> bool) {
    let lab = Lab::new();
    let program = lab.build(Mpi::Mpich, "tests/programs/harmless.c");
    eventually(&lab, Perf::Allowed, &Mpi::Mpich.run(ranks, &format!("{program} {kind}")), expected);
}

fn has(report: &Value, cause: &str) -> bool {
    report["findings"].as_array().unwrap().iter().any(|finding| finding["cause"] == cause)
}

#[test]
fn rare_moves_are_counted_and_cleared() {
    harmless("rare-moves", 1, |report| {
        let cleared = report["ruled_out"].to_string();
        is_healthy(report) && cleared.contains("migrations (") && !cleared.contains("migrations (none")
    });
}

#[test]
fn a_thief_on_an_idle_cpu_costs_nothing() {
    harmless("thief-elsewhere", 1, is_healthy);
}

#[test]
fn a_thief_that_moves_is_one_finding() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(1, &lab.build(Mpi::Mpich, "tests/programs/restless_thief.c"));
    eventually(&lab, Perf::Allowed, &job, |report| {
        let findings = report["findings"].as_array().unwrap();
        let is_nameless = |it: &Value| it["cause"] == "cpu-contention" && it["culprit"].is_null();
        findings.iter().any(|it| it["culprit"] == "indexer") && !findings.iter().any(is_nameless)
    });
}

#[test]
fn short_lived_threads_are_told_from_short_lived_strangers() {
    let lab = Lab::new();
    lab.build_with("cc", "tests/programs/without_perf.c");
    let job = Mpi::Mpich.run(1, &lab.build(Mpi::Mpich, "tests/programs/fleeting.c"));
    for perf in [Perf::Allowed, Perf::Refused] {
        for (kind, cause, other) in [
            ("threads", "oversubscription", "cpu-contention"),
            ("strangers", "cpu-contention", "oversubscription"),
        ] {
            eventually(&lab, perf, &format!("{job} {kind}"), |report| {
                let lost_s = |cause: &str| -> f64 {
                    let findings = report["findings"].as_array().unwrap().iter();
                    findings.filter(|it| it["cause"] == cause).flat_map(|it| it["lost_s"].as_f64()).sum()
                };
                lost_s(cause) > 0.2 && lost_s(other) < lost_s(cause) / 5.0
            });
        }
    }
}

#[test]
fn sleep_by_choice_is_no_fault_of_the_system() {
    harmless("sleeper", 2, |report| {
        let first = &report["findings"][0];
        first["cause"] == "load-imbalance"
            && first["summary"].to_string().contains("slept")
            && !has(report, "io-wait")
    });
}

#[test]
fn waiting_for_a_cpu_after_a_nap_is_no_longer_nap() {
    let lab = Lab::new();
    lab.build_with("cc", "tests/programs/without_perf.c");
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/queued_sleeper.c"));
    for perf in [Perf::Allowed, Perf::Refused] {
        eventually(&lab, perf, &job, |report| {
            let first = &report["findings"][0];
            first["culprit"] == "indexer" && first["lost_s"].as_f64().unwrap() > 0.15 * wall_s(report)
        });
    }
}

#[test]
fn slow_code_beside_a_write_is_no_slow_disk() {
    harmless("slow-writer", 2, |report| {
        report["findings"][0]["culprit"] == "format_output" && !has(report, "io-wait")
    });
}

/// The part of a finding's advice that starts with `from`, up to one of `ends`.
fn advised(report: &Value, from: &str, ends: &[char]) -> String {
    let advice = report["findings"][0]["advice"].as_str().unwrap();
    advice[advice.find(from).unwrap_or_else(|| panic!("{advice}"))..].split(ends).next().unwrap().into()
}

#[test]
fn the_advised_binding_ends_oversubscription() {
    let lab = Lab::new();
    for (mpi, crowding) in [(Mpi::Mpich, "-bind-to user:0,0"), (Mpi::OpenMpi, "--cpu-set 0 --bind-to none")] {
        let program =
            lab.build_with(&format!("{} -DSTEPS=300", mpi.tool("mpicc")), "tests/programs/stencil.c");
        let crowded =
            eventually(&lab, Perf::Allowed, &mpi.run(2, &format!("{crowding} {program}")), |report| {
                report["findings"][0]["cause"] == "oversubscription"
            });
        let options = advised(&crowded, "mpirun ", &['`']).replace("mpirun ", "");
        eventually(&lab, Perf::Allowed, &mpi.run(2, &format!("{options} {program}")), |report| {
            !has(report, "oversubscription")
        });
    }
}

#[test]
fn a_cliff_is_named_and_the_advised_limit_removes_it() {
    let lab = Lab::new();
    let job = Mpi::OpenMpi.run(2, &lab.build(Mpi::OpenMpi, "samples/size-cliff.c"));
    let report =
        eventually(&lab, Perf::Allowed, &job, |report| report["findings"][0]["cause"] == "size-cliff");
    let first = &report["findings"][0];
    assert_eq!((&first["culprit"], &first["ranks"]), (&json!("MPI_Sendrecv at 8,800 bytes"), &json!([0, 1])));
    assert_eq!(lab.sql(first["evidence_sql"].as_str().unwrap()).len(), 2);
    for job in [format!("env {} {job}", advised(&report, "OMPI_MCA", &['.'])), format!("{job} healthy")] {
        eventually(&lab, Perf::Allowed, &job, |report| !has(report, "size-cliff"));
    }
}
