//! Each sample's planted fault is the first finding, and its healthy twin has none. All as an ordinary user.

use crate::support::*;
use serde_json::{Value, json};

/// Other work on this machine is a true finding that the sample did not plant, so a run may be repeated.
pub const TRIES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Perf {
    Allowed,
    Refused,
}

fn share(report: &Value, finding: &Value) -> f64 {
    finding["lost_s"].as_f64().unwrap() / wall_s(report)
}

/// The findings, without the CPU time that a task outside the test took. Where one is named, the nameless rest is its too.
fn own_findings(report: &Value) -> impl Iterator<Item = &Value> {
    let (findings, own) =
        (report["findings"].as_array().unwrap(), format!("{} indexer tracecap", report["run"]["command"]));
    let is_theft = |finding: &Value| finding["cause"] == "cpu-contention";
    let is_foreign = move |finding: &Value| finding["culprit"].as_str().map(|task| !own.contains(task));
    let is_shared = findings.iter().any(|finding| is_theft(finding) && is_foreign(finding) == Some(true));
    findings.iter().filter(move |finding| !(is_theft(finding) && is_foreign(finding).unwrap_or(is_shared)))
}

pub fn is_healthy(report: &Value) -> bool {
    own_findings(report).all(|finding| share(report, finding) <= 0.05)
}

/// Runs a job until its report is as `expected`.
#[track_caller]
pub fn eventually(lab: &Lab, perf: Perf, job: &str, expected: impl Fn(&Value) -> bool) -> Value {
    let wrapper = if perf == Perf::Refused { "./without_perf" } else { "" };
    let mut reports = String::new();
    for _ in 0..TRIES {
        lab.clear();
        reports +=
            &text(&succeed(&mut lab.command(&format!("{wrapper} tracecap run -o run -- {job}"))).stderr);
        let report = lab.report();
        let is_refused = lab.number("SELECT count(perf_refused) FROM hosts") == 1;
        assert_eq!(
            is_refused,
            perf == Perf::Refused,
            "this test needs kernel.perf_event_paranoid of 2 or less"
        );
        if expected(&report) {
            return report;
        }
    }
    panic!("{job}, perf {perf:?}:\n{reports}")
}

/// `expected` lists fields of the first finding, which must cost at least `least` of the run.
#[track_caller]
fn check(sample: &str, ranks: usize, least: f64, expected: impl Fn(Perf) -> Value) {
    check_that(sample, ranks, least, |first, perf| {
        expected(perf).as_object().unwrap().iter().all(|(field, value)| first[field] == *value)
    });
}

#[track_caller]
fn check_that(sample: &str, ranks: usize, least: f64, is_right: impl Fn(&Value, Perf) -> bool) {
    let lab = Lab::new();
    lab.build_with("cc", "tests/programs/without_perf.c");
    for (mpi, perf) in
        [(Mpi::OpenMpi, Perf::Allowed), (Mpi::Mpich, Perf::Allowed), (Mpi::Mpich, Perf::Refused)]
    {
        let job = mpi.run(ranks, &lab.build(mpi, &format!("samples/{sample}.c")));
        let report = eventually(&lab, perf, &job, |report| {
            // A failure may cost less than the noise around it.
            let mut findings = own_findings(report).take(if least > 0.0 { 1 } else { usize::MAX });
            findings.any(|first| is_right(first, perf) && share(report, first) > least)
        });
        for finding in report["findings"].as_array().unwrap() {
            assert!(
                !lab.sql(finding["evidence_sql"].as_str().unwrap()).is_empty(),
                "no evidence for {finding}"
            );
        }
        eventually(&lab, perf, &format!("{job} healthy"), is_healthy);
    }
}

fn sampled(perf: Perf, function: &str) -> Option<&str> {
    (perf == Perf::Allowed).then_some(function)
}

#[test]
fn a_slow_rank_and_its_function_are_named() {
    check(
        "load-imbalance",
        2,
        0.2,
        |perf| json!({"cause": "load-imbalance", "ranks": [1], "culprit": sampled(perf, "refine_mesh")}),
    );
}

#[test]
fn a_thief_is_named() {
    check(
        "cpu-contention",
        2,
        0.25,
        |_| json!({"cause": "cpu-contention", "ranks": [1], "culprit": "indexer"}),
    );
}

#[test]
fn two_ranks_on_one_cpu_are_oversubscription() {
    check("oversubscription", 2, 0.3, |_| json!({"cause": "oversubscription", "ranks": [0, 1]}));
}

#[test]
fn threads_on_one_cpu_are_found_though_nobody_waits() {
    check_that("confined-threads", 2, 0.25, |first, _| {
        first["cause"] == "oversubscription" && first["summary"].to_string().contains("own threads")
    });
}

#[test]
fn moves_between_cpus_are_costed() {
    check("migration", 2, 0.1, |_| json!({"cause": "migration", "ranks": [0, 1]}));
}

#[test]
fn a_slow_cpu_is_told_from_more_work() {
    check_that("slow-host", 2, 0.1, |first, _| {
        first["cause"] == "slow-host"
            && first["ranks"] == json!([1])
            && first["culprit"].to_string().contains("CPU")
    });
}

#[test]
fn a_wait_for_a_gpu_is_named_by_its_line() {
    let culprit = "clFinish from main at gpu-wait.c:21";
    check("gpu-wait", 2, 0.25, |_| json!({"cause": "gpu-wait", "ranks": [1], "culprit": culprit}));
}

#[test]
fn waits_in_a_gpus_driver_and_in_a_copy_are_told_from_a_nap() {
    let lab = Lab::new();
    let driver = lab.build_with("cc -shared -fPIC -Wl,-soname,libcuda.so.1", "tests/programs/fake_cuda.c");
    std::fs::rename(lab.path(&driver), lab.path("libcuda.so.1")).unwrap();
    let comes_first = |wait: &str, perf, cause: &str, is_culprit: fn(&Value) -> bool| {
        eventually(&lab, perf, &Mpi::Mpich.run(2, &format!("./cuda_waits {wait}")), |report| {
            let first = &report["findings"][0];
            first["cause"] == cause && is_culprit(&first["culprit"])
        });
    };
    lab.build_with("cc", "tests/programs/without_perf.c");
    lab.build(Mpi::Mpich, "tests/programs/cuda_waits.c");
    comes_first("spin_for_gpu", Perf::Allowed, "gpu-wait", |culprit| culprit == "libcuda.so.1");
    comes_first("sleep_for_gpu", Perf::Allowed, "gpu-wait", |culprit| culprit == "libcuda.so.1");
    comes_first("sleep_for_gpu", Perf::Refused, "gpu-wait", |culprit| culprit == "libcuda.so.1");
    comes_first("nap", Perf::Allowed, "load-imbalance", Value::is_null);
    lab.build_with(
        "mpicc.mpich -Wl,-rpath,$ORIGIN,--no-as-needed libcuda.so.1",
        "tests/programs/cuda_waits.c",
    );
    comes_first("copy", Perf::Allowed, "gpu-wait", |culprit| {
        culprit.to_string().contains("cudaMemcpy2DAsync from main")
    });
}

#[test]
fn a_stopped_rank_is_not_blamed_for_its_work() {
    check("unexplained", 2, 0.15, |_| json!({"cause": "unexplained", "ranks": [1], "culprit": null}));
}

#[test]
fn the_end_of_a_chain_is_blamed() {
    check(
        "chain",
        3,
        0.4,
        |perf| json!({"cause": "load-imbalance", "ranks": [2], "culprit": sampled(perf, "assemble")}),
    );
}

#[test]
fn storage_is_named_by_file() {
    let is_file = |first: &Value, name| {
        first["cause"] == "io-wait" && first["culprit"].as_str().is_some_and(|file| file.ends_with(name))
    };
    check_that("io-wait", 2, 0.15, |first, _| {
        is_file(first, "/checkpoint.dat") && first["ranks"] == json!([1])
    });
    check_that("file-lock", 2, 0.2, |first, _| {
        is_file(first, "/input.lock") && first["summary"].to_string().contains("before MPI_Init")
    });
}

#[test]
fn major_faults_are_memory_pressure() {
    check(
        "memory-pressure",
        2,
        0.1,
        |_| json!({"cause": "memory-pressure", "ranks": [1], "culprit": "major faults"}),
    );
}

#[test]
fn a_slow_lookup_is_named() {
    check(
        "name-resolution",
        2,
        0.2,
        |_| json!({"cause": "name-resolution", "ranks": [1], "culprit": "licences.invalid."}),
    );
}

#[test]
fn a_transfer_that_waits_for_a_computing_peer_is_no_progress() {
    check("no-progress", 2, 0.25, |_| json!({"cause": "no-progress", "ranks": [1]}));
}

#[test]
fn a_long_queue_of_early_messages_names_its_sender() {
    check(
        "unexpected-messages",
        2,
        0.1,
        |_| json!({"cause": "unexpected-messages", "ranks": [1], "culprit": "rank 0"}),
    );
}

#[test]
fn a_full_backlog_and_a_refusal_are_told_apart() {
    check_that("connection-setup", 2, 0.2, |first, _| {
        first["cause"] == "connection-setup" && first["summary"].to_string().contains("overflowed")
    });
    check_that("connection-failure", 2, 0.0, |first, _| {
        first["cause"] == "connection-failure" && first["summary"].to_string().contains("10 connects")
    });
}

#[test]
fn compare_names_the_change_and_its_cost() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "samples/cpu-contention.c"));
    for (name, setting, twin) in
        [("good", "", "healthy"), ("again", "", "healthy"), ("bad", "UCX_RNDV_THRESH=4096", "")]
    {
        eventually(&lab, Perf::Allowed, &format!("env {setting} {job} {twin}"), |report| {
            report["findings"].as_array().unwrap().iter().any(|finding| share(report, finding) > 0.05)
                == twin.is_empty()
        });
        std::fs::rename(lab.path("run"), lab.path(name)).unwrap();
    }
    let compared = lab.json("tracecap compare good again bad --format json");
    let changes = compared["changes"].as_array().unwrap();
    assert_eq!(changes[0], json!({"name": "UCX_RNDV_THRESH", "base": null, "other": "4096"}), "{compared:#}");
    assert_eq!(
        (changes.len(), &changes[1]["name"], &compared["repeats"]),
        (2, &json!("command"), &json!(1)),
        "{compared:#}"
    );
    assert_eq!(
        (&compared["findings"][0]["culprit"], &compared["wall"]["within_noise"]),
        (&json!("indexer"), &json!(false))
    );
    assert_eq!(compared["by_size"][0]["name"], "MPI_Allreduce, up to 16 B");
    let same = lab.json("tracecap compare good good --format json");
    assert_eq!(
        (&same["changes"], &same["findings"], &same["wall"]["within_noise"]),
        (&json!([]), &json!([]), &json!(true))
    );
    assert!(
        text(&succeed(&mut lab.command("tracecap compare good bad")).stdout)
            .contains("UCX_RNDV_THRESH: (none) -> 4096")
    );
}

#[test]
fn a_report_can_be_narrowed_and_can_fail_a_script() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "samples/load-imbalance.c"));
    let whole =
        eventually(&lab, Perf::Allowed, &job, |report| report["findings"][0]["cause"] == "load-imbalance");
    let lost = |report: &Value| {
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .filter(|finding| finding["cause"] == "load-imbalance")
            .map(|finding| finding["lost_s"].as_f64().unwrap())
            .sum::<f64>()
    };
    let half = wall_s(&whole) / 2.0;
    let [early, late] =
        ["to", "from"].map(|end| lab.json(&format!("tracecap report run/ --format JSON --{end} {half}s")));
    assert!(lost(&early) > 0.0 && lost(&late) > 0.0);
    assert!(
        (lost(&early) + lost(&late) - lost(&whole)).abs() < 0.1 * lost(&whole),
        "{early:#}{late:#}{whole:#}"
    );
    let waiting = |rank| {
        lab.json(&format!("tracecap report --format json --ranks {rank}"))["profile"]["time"]["waiting"]
            .as_f64()
    };
    assert!(waiting(0) > waiting(1));

    let status =
        |percent| outcome(&mut lab.command(&format!("tracecap report --fail-over {percent}"))).status.code();
    assert_eq!([status("5%"), status("99")], [Some(3), Some(0)]);
    assert_eq!(
        std::fs::read_to_string(lab.path("run/report.txt")).unwrap(),
        text(&succeed(&mut lab.command("tracecap report run")).stdout)
    );
}
