//! The scoreboard in full. `SEED` chooses the faults, and `RUNS` how many single ones each program gets.
//! `MPICH_BUILDS` is a folder with builds of the four applications for MPICH, which Debian lacks.

use crate::real_programs::{Program, applications, solver};
use crate::scoreboard::{self, CAUSES, Trial};
use crate::support::*;
use itertools::Itertools;
use serde_json::Value;

fn lost_s(finding: &Value) -> f64 {
    finding["lost_s"].as_f64().unwrap()
}

/// The mean of a figure in the healthy runs around a trial.
fn usual(trial: &Trial, figure: impl Fn(&Value) -> f64) -> f64 {
    trial.healthy.iter().map(figure).sum::<f64>() / 2.0
}

fn slowdown_s(trial: &Trial) -> f64 {
    wall_s(&trial.report) - usual(trial, wall_s)
}

fn is_near_slowdown(trial: &Trial, cost_s: f64) -> bool {
    (cost_s / slowdown_s(trial) - 1.0).abs() <= 0.2
}

/// By what share the slower of those healthy runs was slower.
fn drift(trial: &Trial) -> f64 {
    let [before, after] = [0, 1].map(|side| wall_s(&trial.healthy[side]));
    before.max(after) / before.min(after) - 1.0
}

fn programs(lab: &Lab) -> Vec<Program> {
    let packaged = applications(lab, false);
    let for_mpich = |folder: String| {
        packaged.each_ref().map(|Program { name, command, .. }| Program {
            name,
            mpi: Mpi::Mpich,
            command: format!("{folder}/{command}"),
        })
    };
    let built = std::env::var("MPICH_BUILDS").map(for_mpich).into_iter().flatten();
    lab.take_in("tests/programs/water.nw");
    let nwchem = Program { name: "NWChem", mpi: Mpi::Mpich, command: "nwchem.mpich water.nw".into() };
    built.chain([nwchem]).chain(packaged).chain(MPIS.map(|mpi| solver(lab, mpi))).collect()
}

fn score(what: &str, trials: &[&Trial], is_right: impl Fn(&Trial) -> bool) {
    let missed = trials.iter().copied().filter(|trial| !is_right(trial)).collect_vec();
    let by_program = missed.iter().counts_by(|trial| trial.program).into_iter().sorted();
    let by_program = by_program.map(|(name, times)| format!("{name} {times}")).join(", ");
    let right = |mpis: &[Mpi]| {
        let count = |trials: &[&Trial]| trials.iter().filter(|trial| mpis.contains(&trial.mpi)).count();
        format!("{} of {}", count(trials) - count(&missed), count(trials))
    };
    let [open_mpi, mpich] = MPIS.map(|mpi| right(&[mpi]));
    println!("| {what} | {} | {open_mpi} | {mpich} | {by_program} |", right(&MPIS));
    for trial in missed {
        let findings = trial
            .findings()
            .iter()
            .take(3)
            .map(|finding| format!("{} {} {:.2}", finding["cause"], finding["ranks"], lost_s(finding)));
        let refused = trial.report["not_seen"].to_string().contains("functions on");
        eprintln!(
            "  {}: {} on {:?} {:?}, perf refused {refused}, {:.2} s for {:.2?}, alone {:.2?}: {}",
            trial.archive.display(),
            trial.program,
            trial.mpi,
            trial.planted,
            wall_s(&trial.report),
            trial.healthy.iter().map(wall_s).collect_vec(),
            trial.alone_s,
            findings.format("; ")
        );
    }
}

pub fn accuracy() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (lab, runs) = (Lab::new(), setting("RUNS", 16) as usize);
    let trials = scoreboard::run(&lab, &programs(&lab), setting("SEED", 1), runs, runs.div_ceil(6));
    let [healthy, single, double] =
        [0, 1, 2].map(|faults| trials.iter().filter(|trial| trial.planted.len() == faults).collect_vec());
    println!("| Measure | Right | Open MPI | MPICH | Misses |\n|---|---|---|---|---|");
    score("The first finding has the planted cause and place", &single, Trial::first_is_right);
    let slowed =
        single.iter().copied().filter(|trial| slowdown_s(trial) >= usual(trial, wall_s) / 4.0).collect_vec();
    let is_close = |trial: &Trial| {
        let own = trial.findings().iter().find(|finding| Trial::names(finding, trial.planted[0]));
        is_near_slowdown(trial, own.map_or(0.0, lost_s))
    };
    score("`lost_s` is within 20% of a slowdown of a quarter or more", &slowed, is_close);
    let steady = slowed.iter().copied().filter(|trial| drift(trial) <= 0.1).collect_vec();
    score("The same, where the two healthy runs are within 10%", &steady, is_close);
    score("The same for the growth of that cause's `lost_s` over the healthy runs'", &slowed, |trial| {
        let cost = |report: &Value| {
            let findings = report["findings"].as_array().unwrap().iter();
            findings.filter(|finding| finding["cause"] == trial.planted[0].0).map(lost_s).sum()
        };
        is_near_slowdown(trial, cost(&trial.report) - usual(trial, cost))
    });
    score("Both of two faults are found", &double, |trial| {
        trial.planted.iter().all(|&fault| trial.findings().iter().any(|finding| Trial::names(finding, fault)))
    });
    let costs = |trial: &Trial| [0, 1].map(|fault| trial.alone_s[fault] - usual(trial, wall_s));
    let unequal = double.iter().copied().filter(|trial| {
        let [a, b] = costs(trial);
        a.max(b) >= 1.25 * a.min(b)
    });
    score(
        "They are in the order of their slowdowns alone, where those differ by a quarter",
        &unequal.collect_vec(),
        |trial| {
            let place = |fault| {
                trial.findings().iter().position(|finding| Trial::names(finding, trial.planted[fault]))
            };
            place(0)
                .zip(place(1))
                .is_some_and(|(first, second)| (first < second) == (costs(trial)[0] > costs(trial)[1]))
        },
    );
    score("A healthy run has nothing over 5% but its own imbalance", &healthy, |trial| {
        trial.findings().iter().all(|finding| {
            finding["cause"] == "load-imbalance" || lost_s(finding) <= 0.05 * wall_s(&trial.report)
        })
    });
    let apart = single.iter().map(|trial| 100.0 * drift(trial)).sorted_by(f64::total_cmp).collect_vec();
    let [median, tenth] = [5, 9].map(|tenths| apart[apart.len() * tenths / 10]);
    println!(
        "\nThe healthy runs around a fault differ by {median:.0}% in the median, and {tenth:.0}% in one pair of ten."
    );

    let first = |trial: &Trial| {
        trial.findings().first().map_or("none".into(), |first| first["cause"].as_str().unwrap().to_owned())
    };
    let named = CAUSES
        .map(String::from)
        .into_iter()
        .chain(single.iter().map(|trial| first(trial)))
        .unique()
        .collect_vec();
    println!("\n| Planted \\ first finding | {} |\n|---|{}", named.join(" | "), "---|".repeat(named.len()));
    for cause in CAUSES {
        let firsts =
            single.iter().filter(|trial| trial.planted[0].0 == cause).counts_by(|trial| first(trial));
        println!("| {cause} | {} |", named.iter().map(|name| firsts.get(name).unwrap_or(&0)).join(" | "));
    }
}
