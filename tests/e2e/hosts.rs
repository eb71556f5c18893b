//! Jobs on two hosts, under each launcher.

use crate::support::*;
use serde_json::Value;
use std::process::Output;

const OPEN_MPI_4: &str = "mpirun.openmpi --host node0,node1 --bind-to none --mca pml ob1 --mca btl tcp,self";
const HYDRA: &str = "mpirun.mpich -hosts node0,node1 -genv UCX_TLS tcp,self";
const THEIR_LIBRARY: &str = "/usr/lib/x86_64-linux-gnu/libm.so.6";

fn open_mpi_5(tool: &str) -> String {
    from_conda("openmpi5", tool)
}

/// Runs a shell script on node0.
#[track_caller]
fn on_two_hosts(lab: &Lab, script: &str) -> Output {
    lab.clear();
    succeed(
        lab.program(in_repository("tests/beds/two-hosts"))
            .args(["--skew", "1000", "--", "timeout", "120", "sh", "-ec", script]),
    )
}

/// Every rank is traced, every message is causal, and the ranks' connections are paired.
#[track_caller]
fn assert_one_job(lab: &Lab, ranks: i64) -> Value {
    let report = lab.assert_whole();
    assert_eq!((&report["run"]["ranks"], &report["run"]["hosts"]), (&ranks.into(), &2.into()), "{report:#}");
    assert!(
        report["run"]["messages"].as_i64() >= Some(20) && report["clocks"]["error_s"].as_f64() < Some(0.02),
        "{report:#}"
    );
    assert!(report["clocks"]["error_s"].is_number() && report["clocks"]["early_messages"] == 0, "{report:#}");
    let across = "FROM connections WHERE established_ns IS NOT NULL AND split_part(local_address, ':', 1) <> split_part(remote_address, ':', 1)";
    assert!(
        lab.number(&format!("SELECT count(*) {across} AND peer_rank = 1 - rank AND peer_host <> host")) >= 2
    );
    assert_eq!(lab.number(&format!("SELECT count(*) {across} AND peer_rank IS NULL")), 0);
    let early = "SELECT count(*) FROM connections a JOIN connections b ON a.peer_connection = b.connection \
                 WHERE a.role = 'connect' AND b.accepted_ns < a.requested_ns";
    assert_eq!(lab.number(early), 0);
    assert!(
        report["network"]["carriers"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["transport"] == "tcp" && it["device"] == "eth0"),
        "{report:#}"
    );
    report
}

#[track_caller]
fn assert_own_settings_kept(output: &Output) {
    let printed = text(&output.stdout);
    assert_eq!(
        printed.lines().filter(|line| line.ends_with(&format!("{THEIR_LIBRARY} mine=1"))).count(),
        2,
        "{printed}"
    );
}

#[test]
fn open_mpi_reaches_remote_ranks_beside_the_users_own_variables() {
    let lab = Lab::as_caller();
    let version_5 = format!(
        "{} --host node0,node1 --bind-to none --mca pml ob1 --mca btl tcp,self",
        open_mpi_5("mpirun")
    );
    for (compiler, launcher) in [
        ("mpicc.openmpi".into(), OPEN_MPI_4),
        (format!("env OMPI_CC=cc {}", open_mpi_5("mpicc")), &version_5),
    ] {
        lab.build_with(&compiler, "tests/programs/ring.c");
        on_two_hosts(&lab, &format!("tracecap run -o run -- {launcher} -np 1 ./ring : -np 1 ./ring"));
        assert_one_job(&lab, 2);
        let script = format!("{launcher} -x MINE=1 -x LD_PRELOAD={THEIR_LIBRARY} -np 2 ./ring");
        assert_own_settings_kept(&on_two_hosts(&lab, &format!("tracecap run -o run -- sh -c '{script}'")));
        assert_one_job(&lab, 2);
    }
}

#[test]
fn hydra_does_too() {
    let lab = Lab::as_caller();
    lab.build(Mpi::Mpich, "tests/programs/ring.c");
    on_two_hosts(&lab, &format!("tracecap run -o run -- {HYDRA} -np 2 ./ring"));
    assert_eq!(assert_one_job(&lab, 2)["network"]["carriers"][0]["library"], "UCX");
    let own = format!("-genvnone -genv MINE 1 -genv LD_PRELOAD {THEIR_LIBRARY}");
    assert_own_settings_kept(&on_two_hosts(
        &lab,
        &format!("tracecap run -o run -- {HYDRA} {own} -np 2 ./ring"),
    ));
    assert_one_job(&lab, 2);
}

#[test]
fn under_the_launcher_and_with_several_launches_there_is_one_archive() {
    let lab = Lab::as_caller();
    for (mpi, launcher) in [(Mpi::OpenMpi, OPEN_MPI_4), (Mpi::Mpich, HYDRA)] {
        lab.build(mpi, "tests/programs/ring.c");
        on_two_hosts(&lab, &format!("{launcher} -np 2 tracecap run -o run -- ./ring"));
        assert_one_job(&lab, 2);
        on_two_hosts(
            &lab,
            &format!("tracecap run -o run -- sh -c '{launcher} -np 2 ./ring; {launcher} -np 2 ./ring'"),
        );
        assert_eq!(assert_one_job(&lab, 4)["run"]["messages"], 40);
    }
}

#[test]
fn slurm_steps_are_traced_and_recorded() {
    let lab = Lab::as_caller();
    let slurm = format!(
        "{} salloc -N 2 --time 7 env LOADEDMODULES=gcc/12:mpi/4",
        in_repository("tests/beds/slurm").display()
    );
    lab.build(Mpi::OpenMpi, "tests/programs/ring.c");
    let tcp = "OMPI_MCA_pml=ob1,OMPI_MCA_btl=^vader";
    let own = format!("--export=PATH,HOME,{tcp},MINE=1,LD_PRELOAD={THEIR_LIBRARY}");
    for job in [
        format!("tracecap run -o run -- srun --mpi=pmix --export=ALL,{tcp} ./ring"),
        format!("srun --mpi=pmix --export=ALL,{tcp} tracecap run -o run -- ./ring"),
        format!("tracecap run -o run -- srun --mpi=pmix {own} ./ring"),
    ] {
        let output = on_two_hosts(&lab, &format!("{slurm} {job}"));
        assert_one_job(&lab, 2);
        let run = &lab.sql("SELECT slurm_job, time_limit_s, modules, slurm_step FROM runs, processes")[0];
        assert_eq!(
            *run,
            serde_json::json!({"slurm_job": "1", "time_limit_s": 420, "modules": ["gcc/12", "mpi/4"], "slurm_step": "1.0"})
        );
        if job.contains("MINE") {
            assert_own_settings_kept(&output);
        }
    }
}

#[test]
fn a_clock_that_is_a_minute_off_and_drifts_is_corrected() {
    let lab = Lab::as_caller();
    lab.build(Mpi::OpenMpi, "tests/programs/ring.c");
    on_two_hosts(&lab, &format!("tracecap run -o run -- {OPEN_MPI_4} -np 2 ./ring 1500"));
    let last_call = "SELECT max(start_ns) FROM mpi_calls WHERE host = 'node1'";
    let (before, last_before) = (assert_one_job(&lab, 2), lab.number(last_call));

    let columns = tracecap_schemas::tables::captured()
        .flat_map(|table| table.columns)
        .filter(|column| column.is_time());
    let columns = columns.map(|column| column.name).collect::<Vec<_>>().join(",");
    let mut python = lab.program(in_repository("target/python/bin/python"));
    succeed(python.arg(in_repository("tests/programs/shift_clock.py")).args(["run", "node1", &columns]));
    let after = assert_one_job(&lab, 2);
    assert!((after["clocks"]["offset_s"].as_f64().unwrap() - 60.0).abs() < 0.01, "{after:#}");
    let join = &crate::manual::blocks("docs/sql.md", "python")[0];
    let script = format!("{}\nprint(calls['job_ns'].sort().to_list())", join.replace("DIR", "run"));
    let joined = succeed(lab.program(in_repository("target/python/bin/python")).args(["-c", &script])).stdout;
    assert_eq!(
        serde_json::from_slice::<Value>(&joined).unwrap(),
        lab.sql("SELECT array_agg(start_ns ORDER BY start_ns) AS all FROM mpi_calls")[0]["all"]
    );
    let error_s = |report: &Value| report["clocks"]["error_s"].as_f64().unwrap();
    assert!((lab.number(last_call) - last_before).abs() as f64 <= 1e9 * (error_s(&before) + error_s(&after)));
    assert!((wall_s(&after) - wall_s(&before)).abs() < 0.01);
}

#[test]
fn a_host_that_cannot_reach_the_archive_keeps_its_part() {
    let lab = Lab::as_caller();
    lab.build(Mpi::Mpich, "tests/programs/ring.c");
    let hide = "mkdir only-here local; mount -t tmpfs none only-here";
    let job = format!("TMPDIR=$PWD/local tracecap run -o only-here/deep/run -- {HYDRA} -np 2 ./ring");
    let settle = "until ls local/run-*/hosts/*.parquet; do sleep 0.1; done";
    let said =
        text(&on_two_hosts(&lab, &format!("{hide}; {job}; {settle}; cp -r only-here/deep/run run")).stderr);
    assert!(said.contains("node1 cannot write to") && said.contains("/local/run-"), "{said}");
    assert!(said.contains("rank 1: not traced") && !said.contains("Ruled out"), "{said}");
    succeed(lab.command("sh -c").arg("cp -r local/run-*/. run"));
    assert_one_job(&lab, 2);
}
