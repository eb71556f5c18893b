//! Real applications give the same results traced, with nothing lost and every message matched.

use crate::support::*;

#[track_caller]
fn same_results(lab: &Lab, job: &str, is_result: impl Fn(&str) -> bool) {
    let results = |output: std::process::Output| {
        text(&output.stdout).lines().filter(|line| is_result(line)).collect::<Vec<_>>().join("\n")
    };
    let job = Mpi::OpenMpi.run(2, job);
    let untraced = results(succeed(&mut lab.command(&job)));
    assert!(untraced.lines().count() >= 5, "too few results: {untraced}");
    assert_eq!(results(lab.trace(&job)), untraced);
    let report = lab.assert_whole();
    assert_eq!((&report["run"]["ranks"], &report["run"]["hosts"]), (&2.into(), &1.into()));
    assert!(report["run"]["mpi_calls"].as_i64() > Some(1000));
}

fn is_thermo_row(line: &str) -> bool {
    line.split_whitespace().count() == 6 && line.split_whitespace().all(|word| word.parse::<f64>().is_ok())
}

#[test]
fn lammps() {
    let lab = Lab::new();
    same_results(&lab, "lmp -log none -in /usr/share/lammps/examples/melt/in.melt", is_thermo_row);
    let sends = "SELECT count(*) FROM mpi_calls WHERE function IN ('MPI_Send', 'MPI_Sendrecv')";
    assert_eq!(lab.number("SELECT count(*) FROM messages"), lab.number(sends));
    assert_eq!(lab.report()["profile"]["hottest_functions"][0]["function"], "LAMMPS_NS::PairLJCut::compute");
}

#[test]
fn quantum_espresso() {
    let lab = Lab::new();
    lab.take_in("tests/programs/silicon.in");
    same_results(&lab, "pw.x -in silicon.in", |line| {
        line.contains("total energy") || line.contains("scf accuracy")
    });
}
