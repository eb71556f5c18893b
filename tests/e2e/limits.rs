//! Kills, full disks and limits: the job gets its result, and the archive keeps what it can and says what it lacks.

use crate::support::*;
use rand::prelude::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::fs;
use std::time::Duration;
use tracecap_schemas::Archive;
use tracecap_schemas::calls::{MPI_CALLS, Outcome, read_windows};

fn counter(lab: &Lab) -> String {
    Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/counter.c"))
}

/// A rank's id, how many of its calls have returned, and when the last did.
fn state(lab: &Lab, rank: usize) -> [i64; 3] {
    let bytes = fs::read(lab.path(&format!("count.{rank}"))).unwrap_or_default();
    std::array::from_fn(|index| bytes.as_chunks().0.get(index).map_or(0, |word| i64::from_ne_bytes(*word)))
}

fn wait_for_calls(lab: &Lab) {
    wait_until("both ranks make calls", || state(lab, 0)[1] > 0 && state(lab, 1)[1] > 0);
}

/// A rank's calls of the loop that the archive has as returned, and when the last did.
fn recorded(lab: &Lab, pid: i64) -> (i64, i64) {
    let archive = Archive::open(&lab.path("run")).unwrap();
    let own = archive
        .each::<tracecap_schemas::tables::Process>()
        .find(|row| i64::from(row.pid) == pid)
        .map(|row| row.process);
    let (mut calls, mut last) = (0, 0);
    for window in
        archive.files(MPI_CALLS).iter().flat_map(|file| read_windows(file).unwrap()).map(Result::unwrap)
    {
        let function = window.functions().position(|name| name == "MPI_Allreduce");
        let rows =
            (0..window.rows()).filter(|&row| Some(window.thread(row).0) == own).map(|row| window.call(row));
        for call in rows.filter(|call| Some(call.function) == function && call.outcome == Outcome::Done) {
            (calls, last) = (calls + 1, last.max(call.end_ns));
        }
    }
    let analysis = tracecap_analyzer::Analysis::of(&archive);
    assert_eq!(analysis.report.damage, []);
    assert!(
        analysis.status.findings.iter().all(|finding| &*finding.cause == "rank-died"),
        "{:#?}",
        analysis.status.findings
    );
    (calls, last)
}

/// `KILLS` says how many of each kind, so that a long form can be run by hand.
fn kills() -> u64 {
    std::env::var("KILLS").map_or(12, |kills| kills.parse().unwrap())
}

#[test]
fn a_killed_rank_loses_no_call() {
    let (lab, random) = (Lab::new(), &mut StdRng::seed_from_u64(1));
    let job = counter(&lab);
    for _ in 0..kills() {
        let (run, victim) = (
            lab.start(&format!(
                "tracecap run --no-report -o run -- {job} -1 {}",
                [0, 50].choose(random).unwrap()
            )),
            random.random_range(0..2),
        );
        wait_for_calls(&lab);
        std::thread::sleep(Duration::from_micros(random.random_range(0..300_000)));
        signal(state(&lab, victim)[0], Signal::KILL);
        run.wait_with_output().unwrap();
        for [pid, calls, _] in [0, 1].map(|rank| state(&lab, rank)) {
            // A rank may die between a call's return and its own count.
            assert!(
                (calls..=calls + 1).contains(&recorded(&lab, pid).0),
                "{calls} against {:?}",
                recorded(&lab, pid)
            );
        }
        assert_eq!(lab.report()["findings"][0]["ranks"], serde_json::json!([victim]));
    }
}

#[test]
fn a_kill_of_everything_loses_at_most_two_seconds() {
    let (lab, random, mut worst) = (Lab::new(), &mut StdRng::seed_from_u64(2), 0);
    let job = counter(&lab);
    for round in 0..kills() {
        let run = lab.start(&format!("tracecap run -o run -- {job} -1 {}", [1, 500].choose(random).unwrap()));
        wait_for_calls(&lab);
        let started = state(&lab, 0)[2];
        std::thread::sleep(Duration::from_micros(
            random.random_range(0..if round % 3 == 0 { 3_500_000 } else { 1_000_000 }),
        ));
        for signal in [Signal::STOP, Signal::KILL] {
            lab.processes()
                .into_iter()
                .for_each(|pid| _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal));
        }
        run.wait_with_output().unwrap();
        wait_until("all are gone", || lab.processes().is_empty());
        let [pid, _, last_ns] = state(&lab, 0);
        worst = worst.max(last_ns - recorded(&lab, pid).1.max(started));
        assert_eq!(lab.report()["run"]["state"], "killed");
    }
    println!("the most that was lost: {worst} ns");
    assert!(worst <= 2_000_000_000, "{worst} ns");
}

#[test]
fn a_deadlock_is_found_after_a_kill_of_everything() {
    let lab = Lab::new();
    let run = lab.start(&format!("tracecap run -o run -- {} 100 0 hang", counter(&lab)));
    wait_for_calls(&lab);
    let cause = || lab.json("tracecap status run --format json")["findings"][0]["cause"].clone();
    wait_until("the live status shows it", || cause() == "deadlock");
    for signal in [Signal::STOP, Signal::KILL] {
        lab.processes()
            .into_iter()
            .for_each(|pid| _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal));
    }
    run.wait_with_output().unwrap();
    assert_eq!(cause(), "deadlock");
}

/// Runs a script, in which the job must print its right result and succeed. Returns what went to stderr.
#[track_caller]
fn survives(lab: &Lab, script: &str, calls: i64) -> String {
    lab.clear();
    let output = succeed(lab.command("unshare --mount sh -ec").arg(script));
    assert_eq!(text(&output.stdout), format!("total {}\n", 2 * calls), "{}", text(&output.stderr));
    wait_until("nothing is left", || lab.processes().is_empty());
    text(&output.stderr)
}

#[test]
fn a_full_disk_and_low_limits() {
    let lab = Lab::as_caller();
    let job = format!("env UCX_TLS=tcp,self MPIR_CVAR_NOLOCAL=1 {} 100000 0", counter(&lab));
    let small = "mkdir -p disk; mount -t tmpfs -o size=300k none disk";
    for (before, output, phrases) in [
        (small.into(), "disk/run", &["No space left", "Not seen"][..]),
        (
            format!("{small}; cat /dev/zero >disk/filler 2>&- || true"),
            "disk/run",
            &["runs untraced", "No space left"],
        ),
        ("ulimit -f 800".into(), "run", &["File too large", "Not seen"]),
        ("ulimit -f 40".into(), "run", &["runs untraced", "ulimit -f"]),
        ("ulimit -n 48".into(), "run", &["200,00"]),
        ("ulimit -v 700000".into(), "run", &["200,00"]),
    ] {
        assert_says(
            survives(&lab, &format!("{before}; tracecap run -o {output} -- {job}"), 100_000),
            phrases,
        );
    }
}

#[test]
fn an_output_folder_that_is_deleted_or_hangs() {
    let lab = Lab::as_caller();
    let (job, started) = (format!("{} 2000 500", counter(&lab)), "until [ -e count.1 ]; do sleep 0.05; done");
    assert_says(
        survives(&lab, &format!("({started}; rm -rf run) & tracecap run -o run -- {job}"), 2000),
        &["was deleted"],
    );
    assert!(!lab.path("run").exists());
    let mount = "mkdir below mount; bindfs -f below mount & server=$!; trap 'kill -KILL $server' EXIT; until mountpoint -q mount; do sleep 0.05; done";
    let script = format!("{mount}; ({started}; kill -STOP $server) & tracecap run -o mount/run -- {job}");
    assert_says(survives(&lab, &script, 2000), &["does not answer"]);
}

#[test]
fn an_agent_that_is_killed_or_stays_stopped() {
    let lab = Lab::new();
    let job = counter(&lab);
    std::fs::write(lab.path("job"), format!("{job} 4000 500 && until [ -e go ]; do sleep 0.02; done"))
        .unwrap();
    for (sent, phrase, ending) in [
        (Signal::KILL, "the agent on", json!(["killed", true])),
        (Signal::STOP, "calls in", json!(["finished", false])),
    ] {
        let mut run = lab.start("tracecap run -o run -- sh job");
        wait_for_calls(&lab);
        signal(lab.agent(), sent);
        std::fs::write(lab.path("go"), "").unwrap();
        // An agent that is woken sends this too, but only now and then just while `run` waits for it.
        while run.try_wait().unwrap().is_none() {
            signal(run.id().into(), Signal::CHILD);
            std::thread::sleep(Duration::from_millis(1));
        }
        let output = run.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(0), "total 8000\n"));
        assert_says(&output.stderr, &[phrase, "finished in"]);
        assert!(!text(&output.stderr).contains("did not end cleanly"));
        let summary = &lab.report()["run"];
        assert_eq!(json!([summary["state"], summary["only_agent_killed"]]), ending);
        assert_eq!(
            (lab.json("tracecap status --format json")["findings"].clone(), lab.processes()),
            (json!([]), vec![])
        );
    }
}

#[test]
fn a_wait_for_the_agent_is_not_blamed_on_the_job() {
    let lab = Lab::new();
    let job = counter(&lab);
    lab.build_with("cc", "tests/programs/without_perf.c");
    for wrapper in ["", "./without_perf"] {
        let run = lab.start(&format!("{wrapper} tracecap run --no-report -o run -- {job} -1 0"));
        wait_for_calls(&lab);
        let agent = lab.agent();
        // Long enough to fill a ring, and too short for a rank to give up.
        for sent in [Signal::STOP, Signal::CONT].repeat(6) {
            signal(agent, sent);
            std::thread::sleep(Duration::from_millis(200));
        }
        signal(state(&lab, 0)[0], Signal::KILL);
        run.wait_with_output().unwrap();
        let waited_ns = lab.number("SELECT sum(waited_for_agent_ns) FROM processes");
        let blocked = "FROM off_cpu WHERE reason = 'blocked' AND taken_by = 'tracecap'";
        let charged_ns = lab.number(&format!("SELECT coalesce(sum(duration_ns), 0) {blocked}"));
        assert!((waited_ns / 3 + 1..=waited_ns * 5 / 4).contains(&charged_ns), "{charged_ns} of {waited_ns}");
    }
}

#[test]
fn a_short_job_waits_for_an_agent_that_is_slow_to_start() {
    let lab = Lab::new();
    let script = format!("until [ -e go ]; do sleep 0.02; done; {} 10 0", counter(&lab));
    std::fs::write(lab.path("job"), script).unwrap();
    let run = lab.start("tracecap run -o run -- sh job");
    let agent = lab.agent();
    signal(agent, Signal::STOP);
    std::fs::write(lab.path("go"), "").unwrap();
    std::thread::sleep(std::time::Duration::from_secs(2));
    signal(agent, Signal::CONT);
    assert!(run.wait_with_output().unwrap().status.success());
    assert_eq!(lab.number("SELECT count(*) FROM mpi_calls WHERE function = 'MPI_Finalize'"), 2);
}

#[test]
fn past_the_size_limit_totals_stalls_and_the_newest_calls_stay() {
    let lab = Lab::new();
    let output = lab
        .start(&format!(
            "tracecap run -o run --max-size 3m --hang-after 2s --on-hang kill -- {} 2000000 0 hang",
            counter(&lab)
        ))
        .wait_with_output()
        .unwrap();
    assert_says(output.stderr, &["past --max-size", "deadlock"]);
    assert!(Archive::open(&lab.path("run")).unwrap().bytes() <= 3_000_000);
    let reductions = "FROM mpi_calls WHERE function = 'MPI_Allreduce'";
    assert_eq!(
        lab.number(&format!("SELECT sum(calls) {reductions}"))
            + lab.number("SELECT sum(lost_calls) FROM processes"),
        4_000_000
    );
    assert!(lab.number(&format!("SELECT sum(calls) {reductions} AND outcome = 'summed'")) > 2_000_000);
    assert_eq!(lab.number("SELECT count(*) FROM mpi_calls WHERE outcome = 'unfinished'"), 2);
}

#[test]
fn the_capture_ends_after_its_duration_and_the_job_does_not() {
    let lab = Lab::new();
    let output = lab
        .start(&format!("tracecap run -o run --duration 1.5s -- {} 3000 1000", counter(&lab)))
        .wait_with_output()
        .unwrap();
    assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(0), "total 6000\n"));
    assert_says(output.stderr, &["--duration ended the capture"]);
    assert!((10..3000).contains(&lab.number("SELECT count(*) FROM mpi_calls WHERE rank = 0")));
    assert_eq!(lab.report()["run"]["state"], "finished");
}

#[test]
fn no_process_or_temporary_file_outlives_a_run() {
    let lab = Lab::new();
    let job = counter(&lab);
    succeed(&mut lab.command("mkdir temporary"));
    for line in ["run -o run -- JOB 100 0", "run -o run --hang-after 1.5s --on-hang kill -- JOB 100 0 hang"] {
        lab.start(&format!("env TMPDIR=temporary tracecap {}", line.replace("JOB", &job)))
            .wait_with_output()
            .unwrap();
        succeed(lab.command("env TMPDIR=temporary tracecap sql run -c").arg("SELECT * FROM stalls"));
        assert_eq!(lab.processes(), [0; 0]);
        assert_eq!(
            text(
                &succeed(&mut lab.command(
                    "find temporary run -mindepth 1 ( -path temporary/* -o -path run/journal/* -o -name .* )"
                ))
                .stdout
            ),
            ""
        );
    }
}
