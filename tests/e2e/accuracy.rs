//! A short form of the scoreboard. The benchmark `accuracy` is the long one.

use crate::real_programs::{applications, solver};
use crate::scoreboard::Plan;
use crate::support::*;

#[test]
fn most_planted_faults_come_first_even_on_a_noisy_machine() {
    let lab = Lab::new();
    let [lammps, ..] = applications(&lab, false);
    let trials =
        Plan { seed: 7, rounds: 1, pairs: 0, healthy: 0 }.run(&lab, &[solver(&lab, Mpi::Mpich), lammps]);
    let missed: Vec<_> = trials.iter().filter(|trial| !trial.first_is_right()).collect();
    let shown: Vec<_> = missed
        .iter()
        .map(|trial| {
            (trial.program, trial.mpi, trial.speed, &trial.archive, &trial.planted, trial.findings())
        })
        .collect();
    assert!(missed.len() <= 2, "{shown:#?}");
}
