//! The scoreboard in full. `SEED` chooses the faults, and `ROUNDS` how often each is planted.
//! `MPICH_BUILDS` is a folder with builds of the four applications for MPICH, which Debian lacks.

use crate::real_programs::{Program, applications, solver};
use crate::scoreboard::{CAUSES, Fault, Plan, Trial};
use crate::spread::Spread;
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

fn median(values: impl Iterator<Item = f64>) -> f64 {
    Spread::of(values).median()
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

    fn usual_s(&self, of: &Trial, planted: &[Fault]) -> f64 {
        median(self.runs(of, planted).map(|run| wall_s(&run.report)))
    }

    fn own_slowdown_s(&self, trial: &Trial) -> f64 {
        wall_s(&trial.report) - self.usual_s(trial, &[])
    }

    /// What one of a trial's faults costs alone, over all rounds.
    fn slowdown_s(&self, trial: &Trial, nth: usize) -> f64 {
        self.usual_s(trial, &trial.planted[nth..=nth]) - self.usual_s(trial, &[])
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
            self.usual_s(trial, &[]),
            (0..trial.planted.len()).map(|nth| self.slowdown_s(trial, nth)).collect_vec(),
            trial.findings().iter().take(3).map(show).format("; ")
        );
    }

    fn score_costs(&self) {
        let slowed_by = |slowdown_s: &dyn Fn(&Trial) -> f64| {
            let single = self.with_faults(1).into_iter();
            single.filter(|trial| slowdown_s(trial) >= self.usual_s(trial, &[]) / 4.0).collect_vec()
        };
        self.score(
            "`lost_s` is within 20% of that run's slowdown",
            &slowed_by(&|trial| self.own_slowdown_s(trial)),
            |trial| is_near(reported_s(trial), self.own_slowdown_s(trial)),
        );
        let slowed = slowed_by(&|trial| self.slowdown_s(trial, 0));
        self.score("`lost_s` is within 20% of the fault's slowdown", &slowed, |trial| {
            is_near(reported_s(trial), self.slowdown_s(trial, 0))
        });
        let is_first =
            |trial: &&Trial| self.runs(trial, &trial.planted).next().unwrap().archive == trial.archive;
        let faults = slowed.iter().copied().filter(is_first).collect_vec();
        self.score("A fault's median `lost_s` is within 20% of its slowdown", &faults, |trial| {
            is_near(median(self.runs(trial, &trial.planted).map(reported_s)), self.slowdown_s(trial, 0))
        });
        self.score(
            "Control: a run's slowdown is within 20% of the fault's in the other rounds",
            &slowed,
            |trial| {
                let rounds = self.runs(trial, &trial.planted).collect_vec();
                let others = rounds.iter().filter(|run| rounds.len() == 1 || run.archive != trial.archive);
                is_near(median(others.map(|run| self.own_slowdown_s(run))), self.own_slowdown_s(trial))
            },
        );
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
    let plan = Plan { seed: setting("SEED", 1), rounds: setting("ROUNDS", 5) as usize, pairs: 2, healthy: 2 };
    let lab = Lab::new();
    let board = Board(plan.run(&lab, &programs(&lab)));
    let (healthy, single) = (board.with_faults(0), board.with_faults(1));
    println!("| Measure | Right | Open MPI | MPICH | Misses |\n|---|---|---|---|---|");
    board.score("The first finding has the planted cause and place", &single, Trial::first_is_right);
    board.score_costs();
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
