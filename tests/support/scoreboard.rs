//! Plants random faults in unchanged applications, and scores what the report makes of them.

use crate::real_programs;
use crate::support::*;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

pub const CAUSES: [&str; 4] = ["load-imbalance", "cpu-contention", "oversubscription", "io-wait"];

pub struct Trial {
    pub application: &'static str,
    /// Each fault's cause and victim.
    pub planted: Vec<(&'static str, usize)>,
    /// With two faults, the wall time of a run with each alone.
    #[allow(dead_code, reason = "only the long form judges costs")]
    pub alone_s: Vec<f64>,
    pub report: Value,
    /// Kept, so that a miss can be looked into.
    pub archive: PathBuf,
    /// The median wall time of the same application without a fault.
    #[allow(dead_code, reason = "only the long form judges costs")]
    pub healthy_s: f64,
}

impl Trial {
    pub fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap()
    }

    pub fn wall_s(&self) -> f64 {
        self.report["run"]["wall_s"].as_f64().unwrap()
    }

    /// Whether a finding names a planted fault's cause and place. Ranks that share a CPU are both its place.
    pub fn names(finding: &Value, (cause, victim): (&str, usize)) -> bool {
        let place = if cause == "oversubscription" { vec![0, 1] } else { vec![victim] };
        finding["cause"] == cause && finding["ranks"] == serde_json::json!(place)
    }

    pub fn first_is_right(&self) -> bool {
        self.findings().first().is_some_and(|first| Self::names(first, self.planted[0]))
    }
}

/// For each of the first `apps` applications: `healthy` runs, `single` runs with one fault, and `double` with two.
pub fn run(seed: u64, apps: usize, healthy: usize, single: usize, double: usize) -> Vec<Trial> {
    let (lab, random, mut trials) = (Lab::new(), &mut StdRng::seed_from_u64(seed), Vec::new());
    let (kept, mut numbers) =
        (Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("scoreboard-{seed}")), 0..);
    let _ = fs::remove_dir_all(&kept);
    fs::create_dir(&kept).unwrap();
    let plant = lab.build_with("cc -shared -fPIC", "tests/programs/plant.c");
    lab.build_with("cc", "tests/programs/without_perf.c");
    for (application, mpi, command) in real_programs::prepare(&lab, false).into_iter().take(apps) {
        let mut trial = |faults: usize| {
            let victim = random.random_range(0..2);
            // Beside a second fault, sharing a CPU would change what that one is.
            let causes = CAUSES
                .into_iter()
                .filter(|cause| faults < 2 || *cause != "oversubscription")
                .choose_multiple(random, faults);
            let planted = causes.into_iter().map(|cause| (cause, victim)).collect_vec();
            let describe = |(cause, victim): &(&str, usize)| {
                format!("{cause}:{victim}:{}:{}", random.random_range(50..150), random.random_range(300..700))
            };
            let faults = planted.iter().map(describe).collect_vec();
            let wrapper = if random.random() { "./without_perf" } else { "" };
            let report_with = |faults: &str| {
                let job = mpi.run(2, &format!("env PLANT={faults} LD_PRELOAD={plant} {command}"));
                lab.clear();
                // NWChem would go on from its last result.
                let _ = fs::remove_file(lab.path("water.movecs"));
                succeed(&mut lab.command(&format!("{wrapper} tracecap run --no-report -o run -- {job}")));
                lab.report()
            };
            let alone = faults.iter().filter(|_| faults.len() > 1);
            let alone_s = alone.map(|fault| report_with(fault)["run"]["wall_s"].as_f64().unwrap()).collect();
            let (report, archive) =
                (report_with(&faults.join(",")), kept.join(numbers.next().unwrap().to_string()));
            succeed(std::process::Command::new("cp").arg("-a").args([&lab.path("run"), &archive]));
            Trial { application, planted, alone_s, report, archive, healthy_s: 0.0 }
        };
        let own = [(0, healthy), (1, single), (2, double)]
            .into_iter()
            .flat_map(|(faults, times)| vec![faults; times])
            .map(&mut trial)
            .collect_vec();
        let walls = own[..healthy].iter().map(Trial::wall_s).sorted_by(f64::total_cmp).collect_vec();
        trials.extend(own.into_iter().map(|trial| Trial { healthy_s: walls[healthy / 2], ..trial }));
    }
    trials
}
