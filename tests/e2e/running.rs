//! `run` leaves the job its own, and says what it could not see.

use crate::support::*;
use rustix::process::Signal;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

#[test]
fn input_output_and_status_are_the_jobs_own() {
    let lab = Lab::new();
    let output =
        outcome(lab.command("sh -c").arg("echo in | tracecap run -- sh -c 'cat; echo err >&2; exit 7'"));
    assert_eq!((text(&output.stdout).as_str(), output.status.code()), ("in\n", Some(7)));
    assert!(text(&output.stderr).starts_with("err\n"));
    assert_eq!(
        outcome(lab.command("tracecap run -- sh -c").arg("kill -USR2 $$")).status.signal(),
        Some(Signal::USR2.as_raw())
    );
}

#[test]
fn a_signal_reaches_the_job() {
    let lab = Lab::new();
    let script = "trap 'exit 9' TERM; touch ready; while :; do sleep 0.05; done";
    let mut run = lab.command("tracecap run -- sh -c").arg(script).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the job runs", || lab.path("ready").exists());
    signal(run.id().into(), Signal::TERM);
    assert_eq!(run.wait().unwrap().code(), Some(9));
}

#[test]
fn an_empty_trace_is_no_clean_bill_of_health() {
    let lab = Lab::new();
    let said = |job: &str| text(&lab.trace(job).stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    let empty = said("true");
    assert_says(&empty, &["No process was traced", "made no MPI call"]);
    assert!(!empty.contains("No finding"), "{empty}");
    assert_eq!(lab.report()["ruled_out"], serde_json::json!([]));
    assert_eq!(outcome(&mut lab.command("tracecap report run --fail-over 5")).status.code(), Some(1));

    // The agent may or may not find it in the moment that it lives.
    let fixed = said(&format!("{} true", lab.build_with("cc -static", "tests/programs/without_perf.c")));
    assert!(fixed.contains("linked statically") && !fixed.contains("No finding:"), "{fixed}");
    assert_eq!(lab.report()["ruled_out"], serde_json::json!([]));
}

#[test]
fn the_set_up_is_the_ranks_and_not_its_wrappers() {
    let lab = Lab::new();
    let program = lab.build(Mpi::OpenMpi, "tests/programs/exchange.c");
    // The agent first meets each process with a launch of its own, as it does when it reads one during an `exec`.
    let inner = format!("sleep 0.5; ulimit -n 777; PMIX_NAMESPACE=$KEPT OMP_NUM_THREADS=1 exec {program}");
    fs::write(lab.path("inner"), inner).unwrap();
    fs::write(lab.path("outer"), "KEPT=$PMIX_NAMESPACE PMIX_NAMESPACE=$$ exec sh inner").unwrap();
    lab.trace(&Mpi::OpenMpi.run(2, "sh outer"));
    lab.assert_whole();
    let ranks = lab.sql("SELECT * FROM processes WHERE mpi_library IS NOT NULL");
    assert_eq!((ranks.len(), &ranks[0]["launch"]), (2, &ranks[1]["launch"]));
    for rank in ranks {
        assert_eq!(
            [&rank["command"], &rank["settings"]["OMP_NUM_THREADS"], &rank["limits"]["open_files"]],
            [&*program, "1", "777"]
        );
    }
}

#[test]
fn a_stopped_agent_costs_counted_calls_and_not_the_job() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(1, &lab.build(Mpi::Mpich, "tests/programs/burst.c"));
    let mut run = lab.command(&format!("tracecap run --no-report -o run -- {job}")).spawn().unwrap();
    wait_until("the job runs", || lab.path("ready").exists());
    wait_until("the rank is listed", || lab.number("SELECT count(mpi_library) FROM processes") == 1);
    assert_eq!(lab.report()["run"]["state"], "running");
    let agent = lab.agent();
    signal(agent, Signal::STOP);
    fs::write(lab.path("go"), "").unwrap();
    wait_until("the job has got through its calls", || lab.path("done").exists());
    signal(agent, Signal::CONT);
    fs::write(lab.path("end"), "").unwrap();
    assert!(run.wait().unwrap().success());

    let lost = lab.number("SELECT lost_calls FROM processes");
    assert!(lost > 200_000, "a bounded buffer cannot have held all but {lost}");
    assert_eq!(lost + lab.number("SELECT count(*) FROM mpi_calls"), 300_002);
    assert!(lab.report()["run"]["lost_events"].as_i64() >= Some(lost));
    assert!(text(&succeed(&mut lab.command("tracecap report")).stdout).contains("LOST"));
}

#[test]
fn the_set_up_is_recorded_without_secrets() {
    let lab = Lab::new();
    let program = lab.build(Mpi::OpenMpi, "tests/programs/exchange.c");
    lab.trace(&format!("env UCX_TLS=self,sm FI_API_TOKEN=hush {}", Mpi::OpenMpi.run(2, &program)));
    for row in lab
        .sql("SELECT * FROM processes JOIN hosts USING (host)")
        .iter()
        .chain(&lab.sql("SELECT * FROM runs"))
    {
        assert!(!row.to_string().contains("hush"), "{row}");
    }
    let rank = &lab.sql("SELECT * FROM processes WHERE rank = 1")[0];
    assert_eq!(rank["settings"]["UCX_TLS"], "self,sm");
    assert!(rank["settings"].get("HOME").is_none());
    assert!(rank["mpi_library"].as_str().unwrap().starts_with("Open MPI 4."));
    assert!(rank["libraries"].as_object().unwrap().keys().any(|path| path.contains("libmpi.so")));
    assert!(rank["limits"]["open_files"].is_string() && rank["peak_memory_bytes"].as_i64() > Some(1 << 20));
    assert_eq!(
        lab.sql("SELECT kernel FROM hosts")[0]["kernel"],
        *rustix::system::uname().release().to_string_lossy()
    );
}

#[test]
fn options_come_from_the_environment_and_default_folders_never_clash() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/exchange.c"));
    let output = succeed(
        &mut lab.command(&format!("env TRACECAP_NO_REPORT=Yes TRACECAP_OUTPUT=run tracecap run -- {job}")),
    );
    assert_eq!(text(&output.stderr), "");
    lab.assert_whole();
    for _ in 0..2 {
        succeed(&mut lab.command(&format!("env SLURM_JOB_ID=88123 tracecap run -- {job}")));
    }
    assert!(lab.path("tracecap-88123/report.json").exists());
    assert_eq!(lab.json("tracecap report --format json")["run"]["name"], "tracecap-88123-2");
}

#[test]
fn a_program_with_address_sanitizer_is_traced() {
    let lab = Lab::new();
    let program = lab.build_with("mpicc.mpich -fsanitize=address", "tests/programs/exchange.c");
    lab.trace(&format!("env ASAN_OPTIONS=detect_leaks=0 {}", Mpi::Mpich.run(2, &program)));
    assert_eq!(lab.assert_whole()["run"]["messages"], 5);
}

#[test]
fn the_doctor_names_what_is_refused_and_the_fix() {
    let lab = Lab::new();
    let wrapper = lab.build_with("cc", "tests/programs/without_perf.c");
    let said = text(&succeed(&mut lab.command(&format!("{wrapper} tracecap doctor"))).stdout);
    assert!(said.contains("ok       MPI calls") && said.contains("limited  Scheduler"), "{said}");
    assert!(said.contains("perf_event_paranoid=2"), "{said}");
}
