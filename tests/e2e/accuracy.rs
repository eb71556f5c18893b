//! A short form of the scoreboard. The benchmark `accuracy` is the long one.

use crate::real_programs::{applications, solver};
use crate::scoreboard::{self, Trial};
use crate::support::*;

#[test]
fn most_planted_faults_come_first_even_on_a_noisy_machine() {
    let lab = Lab::new();
    let [lammps, ..] = applications(&lab, false);
    let trials = scoreboard::run(&lab, &[solver(&lab, Mpi::Mpich), lammps], 7, 4, 0);
    let missed: Vec<_> =
        trials.iter().filter(|trial| !trial.planted.is_empty() && !Trial::first_is_right(trial)).collect();
    let shown: Vec<_> = missed
        .iter()
        .map(|trial| (trial.program, trial.mpi, &trial.archive, &trial.planted, trial.findings()))
        .collect();
    assert!(missed.len() <= 2, "{shown:#?}");
}
