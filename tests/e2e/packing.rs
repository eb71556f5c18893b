//! `pack`.

use crate::support::*;
use std::fs;

#[test]
fn every_command_reads_a_packed_archive() {
    let lab = Lab::new();
    lab.trace(&Mpi::Mpich.run(2, &lab.build(Mpi::Mpich, "samples/load-imbalance.c")));
    succeed(&mut lab.command("tracecap pack run/ -o one.tracecap"));
    assert_says(outcome(&mut lab.command("tracecap pack run -o one.tracecap")).stderr, &["already exists"]);
    for command in ["report", "status", "compare run", "sql -c SELECT/**/count(*)FROM/**/stalls"] {
        assert_eq!(
            lab.json(&format!("tracecap {command} one.tracecap --format json")),
            lab.json(&format!("tracecap {command} run --format json"))
        );
    }
    let whole = fs::read(lab.path("one.tracecap")).unwrap();
    fs::write(lab.path("cut"), &whole[..whole.len() * 3 / 4]).unwrap();
    let output = outcome(&mut lab.command("tracecap report cut"));
    assert_eq!(output.status.code(), Some(1));
    assert_says(output.stderr, &["is damaged"]);
}

#[test]
fn redaction_leaves_no_name_and_the_same_diagnosis() {
    let lab = Lab::as_caller();
    fs::create_dir(lab.path("moonshot")).unwrap();
    fs::rename(lab.path(&lab.build(Mpi::OpenMpi, "samples/file-lock.c")), lab.path("moonshot/hushsolver"))
        .unwrap();
    let job = "cd moonshot; UCX_LOG_FILE=/data/moonshot/x.log tracecap run -o ../run -- mpirun.openmpi --host node0,node1 --bind-to none --mca pml ob1 --mca btl tcp,self ./hushsolver plans.dat";
    succeed(lab.program(in_repository("tests/beds/two-hosts")).args(["--", "sh", "-ec", job]));
    let (before, address) = (lab.report(), lab.sql("SELECT split_part(max(remote_address) FILTER (WHERE peer_host <> host), ':', 1) AS ip FROM connections"));
    succeed(&mut lab.command("tracecap pack run --redact -o packed"));
    let folder = lab.path("").file_name().unwrap().to_str().unwrap().to_owned();
    let secrets = [
        "node0",
        "node1",
        "moonshot",
        "hushsolver",
        "plans",
        "file-lock",
        &folder,
        address[0]["ip"].as_str().unwrap(),
    ];
    let mut all = text(&succeed(&mut lab.command("tar -tvf packed")).stdout);
    for table in tracecap_schemas::tables::captured() {
        all += &text(
            &succeed(
                lab.command("tracecap sql packed --format json -c")
                    .arg(format!("SELECT * FROM {}", table.name)),
            )
            .stdout,
        );
    }
    for secret in secrets {
        assert_eq!(all.find(secret).map(|at| &all[at.saturating_sub(80)..at + 20]), None);
    }
    let after = lab.json("tracecap report packed --format json");
    for field in ["cause", "lost_s", "ranks"] {
        assert_eq!(after["findings"][0][field], before["findings"][0][field]);
    }
    assert_eq!(
        [&after["run"]["hosts"], &after["network"]["connections"]],
        [&before["run"]["hosts"], &before["network"]["connections"]]
    );
}
