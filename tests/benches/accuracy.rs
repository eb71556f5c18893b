//! The scoreboard in full. `SEED` chooses the faults, and `ROUNDS` how often each is planted.
//! `MPICH_BUILDS` is a folder with builds of the four applications for MPICH, which Debian lacks.

use crate::baseline::Baseline;
use crate::real_programs::{Program, applications, solver};
use crate::scoreboard::{CAUSES, Fault, Plan, Trial};
use crate::spread::median;
use crate::support::*;
use itertools::Itertools;
use serde_json::Value;

fn lost_s(finding: &Value) -> f64 {
    finding["lost_s"].as_f64().unwrap()
}

/// What the report says that a run's one fault has cost.
fn reported_s(trial: &Trial) -> f64 {
    trial.place(&trial.planted[0]).map_or(0.0, |place| lost_s(&trial.findings()[place]))
}

fn is_near(cost_s: f64, slowdown_s: f64) -> bool {
    (cost_s / slowdown_s - 1.0).abs() <= 0.2
}

struct Board(Vec<Trial>);

impl Board {
    fn with_faults(&self, count: usize) -> Vec<&Trial> {
        self.0.iter().filter(|trial| trial.planted.len() == count).collect()
    }

    /// The runs of a trial's program with these faults.
    fn runs(&self, of: &Trial, planted: &[Fault]) -> impl Iterator<Item = &Trial> {
        self.0
            .iter()
            .filter(move |run| (run.program, run.mpi) == (of.program, of.mpi) && run.planted == planted)
    }

    fn other_healthy_runs(&self, trial: &Trial) -> Vec<&Trial> {
        self.runs(trial, &[]).filter(|run| run.archive != trial.archive).collect()
    }

    /// What a run would have taken without its faults.
    fn healthy_s(&self, trial: &Trial) -> f64 {
        Baseline::through(&self.other_healthy_runs(trial)).at(trial.speed)
    }

    /// The same, as if the machine had one speed.
    fn usual_s(&self, trial: &Trial) -> f64 {
        median(self.other_healthy_runs(trial).iter().map(|run| wall_s(&run.report)))
    }

    fn own_slowdown_s(&self, trial: &Trial) -> f64 {
        wall_s(&trial.report) - self.healthy_s(trial)
    }

    /// What one of a trial's faults costs alone, over all rounds.
    fn slowdown_s(&self, trial: &Trial, nth: usize) -> f64 {
        median(self.runs(trial, &trial.planted[nth..=nth]).map(|run| self.own_slowdown_s(run)))
    }

    fn score(&self, what: &str, trials: &[&Trial], is_right: impl Fn(&Trial) -> bool) {
        let missed = trials.iter().copied().filter(|trial| !is_right(trial)).collect_vec();
        let by_program = missed.iter().counts_by(|trial| trial.program).into_iter().sorted();
        let by_program = by_program.map(|(name, times)| format!("{name} {times}")).join(", ");
        let right = |mpis: &[Mpi]| {
            let count = |trials: &[&Trial]| trials.iter().filter(|trial| mpis.contains(&trial.mpi)).count();
            format!("{} of {}", count(trials) - count(&missed), count(trials))
        };
        let [open_mpi, mpich] = MPIS.map(|mpi| right(&[mpi]));
        println!("| {what} | {} | {open_mpi} | {mpich} | {by_program} |", right(&MPIS));
        missed.into_iter().for_each(|trial| self.show_miss(trial));
    }

    fn show_miss(&self, trial: &Trial) {
        let show =
            |finding: &Value| format!("{} {} {:.2}", finding["cause"], finding["ranks"], lost_s(finding));
        eprintln!(
            "  {}: {} on {:?} {:?}, perf refused {}, {:.2} s for {:.2}, slowdowns {:.2?}: {}",
            trial.archive.display(),
            trial.program,
            trial.mpi,
            trial.planted,
            trial.report["not_seen"].to_string().contains("functions on"),
            wall_s(&trial.report),
            self.healthy_s(trial),
            (0..trial.planted.len()).map(|nth| self.slowdown_s(trial, nth)).collect_vec(),
            trial.findings().iter().take(3).map(show).format("; ")
        );
    }

    fn score_costs(&self, how: &str, baseline: fn(&Self, &Trial) -> f64) {
        let slowdown_s = |trial: &Trial| wall_s(&trial.report) - baseline(self, trial);
        let mut slowed = self.with_faults(1);
        slowed.retain(|trial| slowdown_s(trial) >= baseline(self, trial) / 4.0);
        self.score(&format!("`lost_s` is within 20% of the slowdown{how}"), &slowed, |trial| {
            is_near(reported_s(trial), slowdown_s(trial))
        });
        let control = format!("Control: a healthy run's slowdown is within 5% of its time{how}");
        self.score(&control, &self.with_faults(0), |trial| {
            slowdown_s(trial).abs() <= 0.05 * baseline(self, trial)
        });
    }

    fn score_median_costs(&self) {
        let mut faults = self.with_faults(1);
        faults.retain(|trial| {
            self.runs(trial, &trial.planted).next().unwrap().archive == trial.archive
                && self.slowdown_s(trial, 0) >= self.usual_s(trial) / 4.0
        });
        self.score("A fault's median `lost_s` is within 20% of its median slowdown", &faults, |trial| {
            is_near(median(self.runs(trial, &trial.planted).map(reported_s)), self.slowdown_s(trial, 0))
        });
    }

    fn score_pairs(&self) {
        let mut pairs = self.with_faults(2);
        self.score("Both of two faults are found", &pairs, |trial| {
            trial.planted.iter().all(|fault| trial.place(fault).is_some())
        });
        let costs = |trial: &Trial| [0, 1].map(|nth| self.slowdown_s(trial, nth));
        pairs.retain(|trial| {
            let [a, b] = costs(trial);
            a.max(b) >= 1.25 * a.min(b)
        });
        self.score(
            "They are in the order of their slowdowns alone, where those differ by a quarter",
            &pairs,
            |trial| {
                let places = trial.place(&trial.planted[0]).zip(trial.place(&trial.planted[1]));
                places.is_some_and(|(first, second)| (first < second) == (costs(trial)[0] > costs(trial)[1]))
            },
        );
    }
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

pub fn accuracy() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let plan = Plan { seed: setting("SEED", 1), rounds: setting("ROUNDS", 5) as usize, pairs: 2, healthy: 3 };
    let lab = Lab::new();
    let board = Board(plan.run(&lab, &programs(&lab)));
    let (healthy, single) = (board.with_faults(0), board.with_faults(1));
    println!("| Measure | Right | Open MPI | MPICH | Misses |\n|---|---|---|---|---|");
    board.score("The first finding has the planted cause and place", &single, Trial::first_is_right);
    board.score_costs("", Board::healthy_s);
    board.score_costs(", taking no account of the CPUs' speed", Board::usual_s);
    board.score_median_costs();
    board.score_pairs();
    board.score("A healthy run has nothing over 5% but its own imbalance", &healthy, |trial| {
        trial.findings().iter().all(|finding| {
            finding["cause"] == "load-imbalance" || lost_s(finding) <= 0.05 * wall_s(&trial.report)
        })
    });
    for cause in CAUSES {
        let own = single.iter().filter(|trial| trial.planted[0].cause == cause);
        let ratio = median(own.map(|trial| reported_s(trial) / board.own_slowdown_s(trial)));
        println!("\nFor {cause}, `lost_s` is {ratio:.2} of the slowdown in the median.");
    }
    print_confusion(&single);
}

fn print_confusion(single: &[&Trial]) {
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
            single.iter().filter(|trial| trial.planted[0].cause == cause).counts_by(|trial| first(trial));
        println!("| {cause} | {} |", named.iter().map(|name| firsts.get(name).unwrap_or(&0)).join(" | "));
    }
}
