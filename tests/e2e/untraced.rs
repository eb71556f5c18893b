//! `status` on jobs that nobody traces.

use crate::support::*;
use serde_json::json;

fn finish(lab: &Lab, job: std::process::Child) {
    std::fs::write(lab.path("go"), "").unwrap();
    let output = job.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &*text(&output.stdout)),
        (Some(0), "finished\n"),
        "{}",
        text(&output.stderr)
    );
}

#[test]
fn stacks_with_and_without_perf_and_every_rank_runs_on() {
    let lab = Lab::new();
    lab.build_with("cc", "tests/programs/without_perf.c");
    for (mpi, wrapper) in [(Mpi::OpenMpi, ""), (Mpi::Mpich, "./without_perf")] {
        let job = lab.start(&format!("{} sleeping", mpi.run(2, &lab.build(mpi, "tests/programs/endings.c"))));
        wait_until("the job runs", || lab.path("ready").exists());
        let command = format!("{wrapper} tracecap status --format json --pid {}", job.id());
        for delay in [30, 80, 130, 310, 570] {
            let mut killed = lab
                .command(&command)
                .env("TMPDIR", lab.path(""))
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(std::time::Duration::from_millis(delay));
            killed.kill().and_then(|()| killed.wait()).unwrap();
        }
        let status = lab.json(&command);
        let (first, ranks) = (&status["findings"][0], &status["ranks"]);
        assert_eq!(
            [&first["cause"], &first["culprit"], &first["ranks"]],
            [&json!("stuck-rank"), &json!("wait_for_file"), &json!([1])],
            "{status:#}"
        );
        assert_eq!(
            [&ranks[0]["function"], &ranks[0]["kernel_state"], &ranks[1]["kernel_state"]],
            ["MPI_Barrier", "R", "S"]
        );
        assert!(ranks[0]["cpu"].is_number() && status["run"]["state"] == "running", "{status:#}");
        finish(&lab, job);
    }
}

#[test]
fn a_job_that_moves_is_not_called_stuck() {
    let lab = Lab::new();
    let job = lab
        .start(&format!("{} steady", Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "tests/programs/endings.c"))));
    wait_until("the job runs", || lab.path("ready").exists());
    let status = lab.json(&format!("tracecap status --format json --pid {}", job.id()));
    assert!(
        status["findings"].as_array().unwrap().iter().all(|finding| finding["stopped_job"] == false),
        "{status:#}"
    );
    assert_eq!(status["run"]["ranks"], 2);
    finish(&lab, job);
    assert_says(outcome(&mut lab.command("tracecap status --pid 4194305")).stderr, &["there is no process"]);
    assert_says(outcome(&mut lab.command("tracecap status --pid 1")).stderr, &["another user's"]);
}

#[test]
fn where_ptrace_is_refused_proc_still_tells() {
    let lab = Lab::as_caller();
    let job = format!(
        "{} --bind-to none --mca pml ob1 --mca btl vader,self {} sleeping",
        Mpi::OpenMpi.run(2, ""),
        lab.build(Mpi::OpenMpi, "tests/programs/endings.c")
    );
    // Level 3 refuses even root, and lasts until the guest is shut down.
    let script = format!(
        "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1; {job} & \
         until [ -e ready ]; do sleep 0.2; done; echo 3 >/proc/sys/kernel/yama/ptrace_scope; ./tracecap status --pid $!; touch go; wait $!"
    );
    let output = succeed(
        lab.program(in_repository("tests/beds/rdma-vm"))
            .env("XDG_CACHE_HOME", in_repository("target/guest"))
            .args(["--rw", ".", "--", "sh", "-ec", &script]),
    );
    assert_says(output.stdout, &["ptrace is refused", "asleep", "on CPU", "finished"]);
}

#[test]
fn a_slurm_job_on_two_hosts() {
    let lab = Lab::as_caller();
    let program = lab.build(Mpi::Mpich, "tests/programs/endings.c");
    let script = format!(
        "UCX_TLS=tcp,self srun --mpi=pmi2 -N 2 {program} sleeping >said & until [ -e ready ]; do sleep 0.1; done; \
         tracecap status --format json --job $(squeue -ho %A); touch go; wait $!"
    );
    let output = lab.under_slurm(&script);
    let status: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        [&status["findings"][0]["culprit"], &status["findings"][0]["hosts"]],
        [&json!("wait_for_file"), &json!(["node1"])],
        "{status:#}"
    );
    assert_eq!(std::fs::read_to_string(lab.path("said")).unwrap(), "finished\n");
}
