//! The scoreboard in full. `SEED` chooses the faults, and `RUNS` how many single ones each application gets.

use crate::scoreboard::{self, CAUSES, Trial};
use itertools::Itertools;
use serde_json::Value;

fn lost_s(finding: &Value) -> f64 {
    finding["lost_s"].as_f64().unwrap()
}

fn score(what: &str, trials: &[&Trial], is_right: impl Fn(&Trial) -> bool) {
    let missed = trials.iter().filter(|trial| !is_right(trial)).collect_vec();
    let by_application = missed.iter().counts_by(|trial| trial.application).into_iter().sorted();
    let by_application = by_application.map(|(name, times)| format!("{name} {times}")).join(", ");
    println!("| {what} | {} of {} | {by_application} |", trials.len() - missed.len(), trials.len());
    for trial in missed {
        let findings = trial
            .findings()
            .iter()
            .take(3)
            .map(|finding| format!("{} {} {:.2}", finding["cause"], finding["ranks"], lost_s(finding)));
        let refused = trial.report["not_seen"].to_string().contains("functions on");
        eprintln!(
            "  {}: {} {:?}, perf refused {refused}, {:.2} s for {:.2}, alone {:.2?}: {}",
            trial.archive.display(),
            trial.application,
            trial.planted,
            trial.wall_s(),
            trial.healthy_s,
            trial.alone_s,
            findings.format("; ")
        );
    }
}

pub fn accuracy() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let runs = setting("RUNS", 26) as usize;
    let trials = scoreboard::run(setting("SEED", 1), usize::MAX, 3.max(runs / 6), runs, runs / 6);
    let [healthy, single, double] =
        [0, 1, 2].map(|faults| trials.iter().filter(|trial| trial.planted.len() == faults).collect_vec());
    println!("| Measure | Right | Misses |\n|---|---|---|");
    score("The first finding has the planted cause and place", &single, Trial::first_is_right);
    let slowed =
        single.iter().copied().filter(|trial| trial.wall_s() >= 1.25 * trial.healthy_s).collect_vec();
    score("`lost_s` is within 20% of a slowdown of a quarter or more", &slowed, |trial| {
        let own = trial.findings().iter().filter(|finding| Trial::names(finding, trial.planted[0]));
        (own.map(lost_s).next().unwrap_or(0.0) / (trial.wall_s() - trial.healthy_s) - 1.0).abs() <= 0.2
    });
    score("Both of two faults are found", &double, |trial| {
        trial.planted.iter().all(|&fault| trial.findings().iter().any(|finding| Trial::names(finding, fault)))
    });
    let costs = |trial: &Trial| [0, 1].map(|fault| trial.alone_s[fault] - trial.healthy_s);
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
        trial
            .findings()
            .iter()
            .all(|finding| finding["cause"] == "load-imbalance" || lost_s(finding) <= 0.05 * trial.wall_s())
    });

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
