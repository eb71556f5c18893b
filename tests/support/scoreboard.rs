//! Plants random faults in unchanged applications, and keeps what the report makes of them.

use crate::real_programs::Program;
use crate::support::*;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

pub const CAUSES: [&str; 4] = ["load-imbalance", "cpu-contention", "oversubscription", "io-wait"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub cause: &'static str,
    victim: usize,
    strength: u32,
    start_ms: u32,
}

impl Fault {
    /// Whether a finding has its cause and place. Ranks that share a CPU are both its place.
    pub fn is_named_by(&self, finding: &Value) -> bool {
        let place = if self.cause == "oversubscription" { vec![0, 1] } else { vec![self.victim] };
        finding["cause"] == self.cause && finding["ranks"] == serde_json::json!(place)
    }

    /// As `plant.c` reads it.
    fn order(&self) -> String {
        format!("{}:{}:{}:{}", self.cause, self.victim, self.strength, self.start_ms)
    }
}

pub struct Trial {
    pub program: &'static str,
    pub mpi: Mpi,
    pub planted: Vec<Fault>,
    pub report: Value,
    /// Of its two CPUs while it ran, as `plant.c` measures it.
    pub speed: f64,
    /// Kept, so that a miss can be looked into.
    pub archive: PathBuf,
}

impl Trial {
    pub fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap()
    }

    /// Where a fault stands among the findings.
    pub fn place(&self, fault: &Fault) -> Option<usize> {
        self.findings().iter().position(|finding| fault.is_named_by(finding))
    }

    pub fn first_is_right(&self) -> bool {
        self.place(&self.planted[0]) == Some(0)
    }
}

fn take_speed(lab: &Lab) -> f64 {
    let speeds = ["speed.0", "speed.1"].map(|name| {
        let speed: f64 = fs::read_to_string(lab.path(name)).unwrap().parse().unwrap();
        fs::remove_file(lab.path(name)).unwrap();
        speed
    });
    speeds.iter().sum::<f64>() / 2.0
}

/// Each round runs a program with one fault of each cause, with `pairs` of those, and `healthy` times with none.
pub struct Plan {
    pub seed: u64,
    pub rounds: usize,
    pub pairs: usize,
    pub healthy: usize,
}

impl Plan {
    fn draw_round(&self, random: &mut StdRng) -> Vec<Vec<Fault>> {
        let victim = random.random_range(0..2);
        let faults = CAUSES.map(|cause| Fault {
            cause,
            victim,
            strength: random.random_range(50..150),
            start_ms: random.random_range(300..700),
        });
        // Beside a second fault, sharing a CPU would change what that one is.
        let pairs = faults.into_iter().filter(|fault| fault.cause != "oversubscription").combinations(2);
        let pairs = pairs.choose_multiple(random, self.pairs);
        [faults.map(|fault| vec![fault]).into(), pairs, vec![Vec::new(); self.healthy]].concat()
    }

    /// The same faults come again in each round, in another order, because a machine's speed wanders.
    pub fn run(&self, lab: &Lab, programs: &[Program]) -> Vec<Trial> {
        let (random, mut trials) = (&mut StdRng::seed_from_u64(self.seed), Vec::new());
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("scoreboard-{}", self.seed));
        let _ = fs::remove_dir_all(&kept);
        fs::create_dir(&kept).unwrap();
        let plant = lab.build_with("cc -shared -fPIC", "tests/programs/plant.c");
        lab.build_with("cc", "tests/programs/without_perf.c");
        for Program { name, mpi, command } in programs {
            let mut round = self.draw_round(random);
            for _ in 0..self.rounds {
                round.shuffle(random);
                for planted in round.clone() {
                    let faults = planted.iter().map(Fault::order).join(",");
                    let job = mpi.run(2, &format!("env PLANT={faults} LD_PRELOAD={plant} {command}"));
                    let wrapper = if random.random() { "./without_perf" } else { "" };
                    lab.clear();
                    // NWChem would go on from its last result.
                    let _ = fs::remove_file(lab.path("water.movecs"));
                    succeed(&mut lab.command(&format!("{wrapper} tracecap run --no-report -o run -- {job}")));
                    let (report, archive) = (lab.report(), kept.join(trials.len().to_string()));
                    succeed(std::process::Command::new("cp").arg("-a").args([&lab.path("run"), &archive]));
                    trials.push(Trial {
                        program: name,
                        mpi: *mpi,
                        planted,
                        report,
                        speed: take_speed(lab),
                        archive,
                    });
                }
            }
        }
        trials
    }
}
