//! Plants random faults in unchanged applications, and scores what the report makes of them.

use crate::real_programs::Program;
use crate::support::*;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;
use std::fs;
use std::iter::repeat_n;
use std::path::{Path, PathBuf};

pub const CAUSES: [&str; 4] = ["load-imbalance", "cpu-contention", "oversubscription", "io-wait"];

pub struct Trial {
    pub program: &'static str,
    pub mpi: Mpi,
    /// Each fault's cause and victim.
    pub planted: Vec<(&'static str, usize)>,
    /// With two faults, the wall time of a run with each alone.
    #[allow(dead_code, reason = "only the long form judges costs")]
    pub alone_s: Vec<f64>,
    pub report: Value,
    /// Kept, so that a miss can be looked into.
    pub archive: PathBuf,
    /// With a fault, the reports of the healthy runs before and after it.
    pub healthy: Vec<Value>,
}

impl Trial {
    pub fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap()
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

/// Each cause with its victim, and its description for `plant.c`.
fn draw_faults(count: usize, random: &mut StdRng) -> (Vec<(&'static str, usize)>, Vec<String>) {
    let victim = random.random_range(0..2);
    // Beside a second fault, sharing a CPU would change what that one is.
    let causes = CAUSES.into_iter().filter(|cause| count < 2 || *cause != "oversubscription");
    let causes = causes.choose_multiple(random, count);
    let describe = |cause| {
        let (strength, start_ms) = (random.random_range(50..150), random.random_range(300..700));
        ((cause, victim), format!("{cause}:{victim}:{strength}:{start_ms}"))
    };
    causes.into_iter().map(describe).unzip()
}

/// For each program, `single` runs with one fault and `double` with two. Each lies between two healthy runs, because
/// a machine's speed drifts.
pub fn run(lab: &Lab, programs: &[Program], seed: u64, single: usize, double: usize) -> Vec<Trial> {
    let (random, mut trials) = (&mut StdRng::seed_from_u64(seed), Vec::new());
    let (kept, mut numbers) =
        (Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("scoreboard-{seed}")), 0..);
    let _ = fs::remove_dir_all(&kept);
    fs::create_dir(&kept).unwrap();
    let plant = lab.build_with("cc -shared -fPIC", "tests/programs/plant.c");
    lab.build_with("cc", "tests/programs/without_perf.c");
    for Program { name, mpi, command } in programs {
        let trial = |count: usize| {
            let (planted, faults) = draw_faults(count, random);
            let wrapper = if random.random() { "./without_perf" } else { "" };
            let report_with = |faults: &str| {
                let job = mpi.run(2, &format!("env PLANT={faults} LD_PRELOAD={plant} {command}"));
                lab.clear();
                // NWChem would go on from its last result.
                let _ = fs::remove_file(lab.path("water.movecs"));
                succeed(&mut lab.command(&format!("{wrapper} tracecap run --no-report -o run -- {job}")));
                lab.report()
            };
            let alone = faults.iter().filter(|_| count > 1);
            let alone_s = alone.map(|fault| wall_s(&report_with(fault))).collect();
            let (report, archive) =
                (report_with(&faults.join(",")), kept.join(numbers.next().unwrap().to_string()));
            succeed(std::process::Command::new("cp").arg("-a").args([&lab.path("run"), &archive]));
            Trial { program: name, mpi: *mpi, planted, alone_s, report, archive, healthy: Vec::new() }
        };
        let counts = repeat_n(1, single).chain(repeat_n(2, double)).flat_map(|count| [count, 0]);
        let mut own = [0].into_iter().chain(counts).map(trial).collect_vec();
        for faulty in (1..own.len()).step_by(2) {
            own[faulty].healthy = vec![own[faulty - 1].report.clone(), own[faulty + 1].report.clone()];
        }
        trials.extend(own);
    }
    trials
}
