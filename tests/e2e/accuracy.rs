//! A short form of the scoreboard. The benchmark `accuracy` is the long one.

use crate::scoreboard::{self, Trial};

#[test]
fn most_planted_faults_come_first_even_on_a_noisy_machine() {
    let trials = scoreboard::run(7, 2, 1, 6, 0);
    let missed: Vec<_> =
        trials.iter().filter(|trial| !trial.planted.is_empty() && !Trial::first_is_right(trial)).collect();
    let shown: Vec<_> = missed
        .iter()
        .map(|trial| (trial.application, &trial.archive, &trial.planted, trial.findings()))
        .collect();
    assert!(missed.len() <= 3, "{shown:#?}");
}
