//! Jobs that hang or die.

use crate::support::*;
use rustix::process::Signal;
use serde_json::{Value, json};

const WATCHED: &str = "tracecap run -o run --hang-after 1.5s --on-hang kill --";

/// Runs a job to its end, and checks its first finding in `report` and in `status`.
#[track_caller]
fn stops(lab: &Lab, line: &str, cause: &str, ranks: &[i32], phrases: &[&str]) -> Value {
    let output = lab.start(line).wait_with_output().unwrap();
    let (first, said) = (lab.report()["findings"][0].clone(), text(&output.stderr));
    assert_eq!(
        (&first["cause"], &first["ranks"], &first["stopped_job"]),
        (&json!(cause), &json!(ranks), &json!(true)),
        "{line}: {said}"
    );
    assert_says(format!("{} {} {}", first["culprit"], first["summary"], first["advice"]), phrases);
    assert!(!lab.sql(first["evidence_sql"].as_str().unwrap()).is_empty(), "{first:#}");
    let status = lab.json("tracecap status run --format json --stacks");
    assert_eq!(status["findings"][0], first);
    status
}

#[track_caller]
fn sample(name: &str, cause: &str, ranks: &[i32], phrases: &[&str]) -> Value {
    let lab = Lab::new();
    let [_, status] = MPIS.map(|mpi| {
        let job = mpi.run(2, &lab.build(mpi, &format!("samples/{name}.c")));
        lab.trace(&format!("{job} healthy"));
        assert_eq!(lab.json("tracecap status run --format json")["findings"], json!([]));
        stops(
            &lab,
            &format!(
                "{} {job}",
                WATCHED.replace("1.5s", if cause == "stuck-transfer" { "3s" } else { "1.5s" })
            ),
            cause,
            ranks,
            phrases,
        )
    });
    status
}

#[track_caller]
fn ending(mode: &str, size: usize, cause: &str, ranks: &[i32], phrases: &[&str]) -> Value {
    let lab = Lab::new();
    let [_, status] = MPIS.map(|mpi| {
        let job = mpi.run(size, &lab.build(mpi, "tests/programs/endings.c"));
        stops(&lab, &format!("{WATCHED} {job} {mode}"), cause, ranks, phrases)
    });
    status
}

#[test]
fn sends_that_outgrow_the_eager_limit() {
    let status = sample(
        "deadlock",
        "deadlock",
        &[0, 1],
        &["rank 0 -> rank 1 -> rank 0", "outgrown the eager limit", "64 B or less", "MPI_Sendrecv"],
    );
    let (rank, group) = (&status["ranks"][1], &status["groups"][0]);
    assert_eq!(
        [&rank["function"], &rank["peer"], &rank["tag"], &rank["bytes"]],
        [&json!("MPI_Send"), &json!(0), &json!(3), &json!(1 << 22)]
    );
    assert_eq!(
        [&rank["call_site"], &group["ranks"], &group["waits_for"]],
        ["main at deadlock.c:11", "0-1", "each other"]
    );
}

#[test]
fn a_loop_on_a_test_with_the_wrong_tag() {
    let status =
        sample("near-miss", "deadlock", &[0, 1], &["a loop on MPI_Test", "with tag 8", "waits for tag 7"]);
    assert_eq!(
        status["ranks"][0]["pending"],
        json!(["MPI_Irecv from rank 1 (4 B, tag 7) at near-miss.c:13"])
    );
}

#[test]
fn a_rank_that_finalizes_early() {
    sample("early-finalize", "deadlock", &[1], &["called MPI_Finalize early", "MPI_Allreduce"]);
}

#[test]
fn other_deadlocks() {
    ending("communicator", 2, "deadlock", &[0, 1], &["on another communicator"]);
    ending("wildcards", 2, "deadlock", &[0, 1], &["MPI_Recv"]);
    ending("iprobe", 2, "deadlock", &[0, 1], &["a loop on MPI_Iprobe"]);
    let status = ending(
        "ring",
        4,
        "deadlock",
        &[0, 1, 2],
        &["rank 0 -> rank 1 -> rank 2 -> rank 0", "1 rank waited", "MPI_Barrier"],
    );
    assert_eq!(
        [&status["ranks"][0]["waits_for"], &status["ranks"][3]["waits_for"]],
        [&json!([1]), &json!([0, 1, 2])]
    );
}

#[test]
fn collectives_that_differ() {
    sample(
        "collective-mismatch",
        "collective-mismatch",
        &[0, 1],
        &["MPI_Barrier at", "MPI_Bcast", "collective 11"],
    );
    ending("roots", 2, "collective-mismatch", &[0, 1], &["different roots", "root 0", "root 1"]);
}

#[test]
fn a_rank_that_stays_outside() {
    let status = sample("stuck-rank", "stuck-rank", &[1], &["\"converge\"", "running", "MPI_Allreduce"]);
    assert_says(
        status["stacks"].to_string(),
        &["main at stuck-rank.c", "converge at stuck-rank.c", "MPI_Allreduce"],
    );
    ending("sleeping", 2, "stuck-rank", &[1], &["\"wait_for_file\"", "asleep"]);
}

#[test]
fn a_transfer_that_never_ends() {
    sample("stuck-transfer", "stuck-transfer", &[0, 1], &["TCP", "matching calls"]);
}

#[test]
fn the_first_death_and_its_kind() {
    sample("rank-died", "rank-died", &[1], &["\"SIGSEGV\"", "MPI_Allreduce at rank-died.c"]);
    ending("abort", 2, "rank-died", &[1], &["\"MPI_Abort\"", "status 7", "endings.c"]);
    ending("exit", 2, "rank-died", &[1], &["exit status 5", "without MPI_Finalize"]);
    ending("error", 2, "rank-died", &[1], &["an error in MPI_Send"]);
    ending("killed", 2, "rank-died", &[1], &["\"SIGKILL\"", "had not struck"]);
}

#[test]
fn the_oom_killer() {
    let lab = Lab::as_caller();
    let job = Mpi::OpenMpi.run(
        2,
        &format!(
            "--bind-to none --mca pml ob1 --mca btl vader,self {} memory",
            lab.build(Mpi::OpenMpi, "tests/programs/endings.c")
        ),
    );
    let limit = "mount -t cgroup2 none /sys/fs/cgroup; cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir job; echo 120M >job/memory.max; cd - >/dev/null";
    let script = format!(
        "{limit}; ./tracecap run --no-report -o run -- sh -c 'echo 0 >/sys/fs/cgroup/job/cgroup.procs; exec {job} ' || true"
    );
    let script = format!(
        "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 XDG_CACHE_HOME=/tmp/cache; {script}"
    );
    succeed(
        lab.program(in_repository("tests/beds/rdma-vm"))
            .env("XDG_CACHE_HOME", in_repository("target/guest"))
            .args(["--rw", ".", "--", "sh", "-ec", &script]),
    );
    let first = &lab.report()["findings"][0];
    assert_eq!(
        [&first["cause"], &first["culprit"], &first["ranks"]],
        [&json!("rank-died"), &json!("oom"), &json!([1])],
        "{first:#}"
    );
}

#[test]
fn limits_that_run_out() {
    sample("resource-limit", "resource-limit", &[1], &["\"descriptors\""]);
    let lab = Lab::as_caller();
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/endings.c"));
    stops(
        &lab,
        &format!("{WATCHED} {} communicators", job.replace("-np 2", "-np 1")),
        "resource-limit",
        &[0],
        &["\"communicators\"", "MPI_Comm_dup"],
    );
    std::fs::write(
        lab.path("small"),
        format!("mount -t tmpfs -o size=64m none /dev/shm; {WATCHED} {job} shm"),
    )
    .unwrap();
    stops(&lab, "unshare --mount sh small", "resource-limit", &[1], &["\"/dev/shm\"", "SIGBUS"]);
}

#[test]
fn launches_that_fail() {
    sample("launch-failure", "launch-failure", &[0], &["rank 0 of 1"]);
    let lab = Lab::new();
    let program = lab.build(Mpi::Mpich, "tests/programs/endings.c");
    stops(
        &lab,
        &format!("{WATCHED} {} none", Mpi::OpenMpi.run(2, &program)),
        "launch-failure",
        &[0],
        &["\"mpirun.openmpi\"", "MPICH"],
    );
    stops(
        &lab,
        &format!("{WATCHED} {}", Mpi::OpenMpi.run(2, "./absent")),
        "launch-failure",
        &[],
        &["before any rank"],
    );
    let half = format!("{} none : -np 1 sleep 100", Mpi::Mpich.run(1, &program));
    stops(
        &lab,
        &format!("{} {half}", WATCHED.replace("1.5s", "3s")),
        "launch-failure",
        &[],
        &["never reached by rank 1"],
    );
}

#[test]
fn a_long_computation_is_left_alone() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/endings.c"));
    for mode in ["computing", "overlapping"] {
        let output = lab.start(&format!("{WATCHED} {job} {mode}")).wait_with_output().unwrap();
        let said = text(&output.stderr);
        assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(0), "finished\n"), "{said}");
        assert!(
            said.matches("no rank waits for another").count() <= 1 && !said.contains("deadlock"),
            "{said}"
        );
    }
}

#[test]
fn a_hang_is_reported_once_and_the_job_goes_on() {
    let lab = Lab::new();
    let job = Mpi::OpenMpi.run(2, &lab.build(Mpi::OpenMpi, "tests/programs/endings.c"));
    let run = lab.start(&format!("env TRACECAP_HANG_AFTER=1.5S tracecap run -o run -- {job} sleeping"));
    wait_until("the status is saved", || lab.path("run/status.json").exists());
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_says(
        succeed(&mut lab.command("tracecap status --stacks")).stdout,
        &["no rank has moved", "stuck-rank: wait_for_file", "MPI_Barrier at endings.c", "Stacks"],
    );
    std::fs::write(lab.path("go"), "").unwrap();
    let output = run.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), text(&output.stderr).matches("no rank has moved").count()),
        (Some(0), 1)
    );
    assert_eq!(lab.json("tracecap status --format json")["findings"], json!([]));
}

#[test]
fn sigterm_saves_the_status_and_a_time_limit_is_told_apart() {
    let lab = Lab::new();
    let job = Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/endings.c"));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (end, phrase) in [(now + 5, "its time limit"), (now + 3600, "ended from outside by SIGTERM")] {
        let run = lab.start(&format!("env SLURM_JOB_START_TIME={} SLURM_JOB_END_TIME={end} tracecap run --no-report -o run -- {job} steady", now - 595));
        wait_until("the job runs", || lab.path("ready").exists());
        signal(run.id().into(), Signal::TERM);
        run.wait_with_output().unwrap();
        assert!(lab.path("run/status.txt").exists());
        let report = lab.report();
        assert_eq!([&report["run"]["state"], &report["findings"][0]["cause"]], ["killed", "rank-died"]);
        assert_says(report["findings"][0]["summary"].to_string(), &[phrase]);
    }
}

#[test]
fn hangs_across_hosts() {
    let lab = Lab::as_caller();
    let mpirun = "mpirun.openmpi --host node0,node1 --bind-to none --mca pml ob1 --mca btl tcp,self";
    let script = format!("{WATCHED} {mpirun} {}", lab.build(Mpi::OpenMpi, "samples/deadlock.c"));
    let bed = format!("{} --skew 1000 --", in_repository("tests/beds/two-hosts").display());
    let status = stops(&lab, &format!("{bed} {script}"), "deadlock", &[0, 1], &["eager limit"]);
    assert_eq!(status["groups"][0]["hosts"], json!(["node0", "node1"]));
}
