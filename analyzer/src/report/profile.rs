//! Where the ranks' time went.

use crate::job::Job;
use crate::replay::Replayed;
use crate::scope::Focus;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracecap_schemas::Text;

/// How many functions, and how many call sites, a report lists.
const HOTTEST: usize = 10;

/// Shares of all ranks' time, which add up to 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeSplit {
    pub compute: f64,
    /// Taken from a rank by a cause such as preemption, storage or connecting, other than while it waited anyway.
    pub held_up: f64,
    pub waiting: f64,
    pub moving_data: f64,
    /// Before the end of `MPI_Init`, and after all have come to `MPI_Finalize`.
    pub start_up: f64,
}

impl TimeSplit {
    pub fn parts(&self) -> [(&'static str, f64); 5] {
        let Self { compute, held_up, waiting, moving_data, start_up } = *self;
        [
            ("compute", compute),
            ("waiting", waiting),
            ("moving data", moving_data),
            ("held up", held_up),
            ("start-up", start_up),
        ]
    }
}

/// Between `MPI_Init` and `MPI_Finalize`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Efficiency {
    /// The product of the other two.
    pub parallel: f64,
    /// The mean rank's compute time over the busiest rank's.
    pub load_balance: f64,
    /// The busiest rank's compute time over the elapsed time.
    pub communication: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HotFunction {
    pub function: Text,
    pub share: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HotCall {
    pub function: Text,
    pub call_site: Text,
    /// The two in short.
    pub label: String,
    pub calls: i64,
    pub time_s: f64,
    pub share: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub time: TimeSplit,
    pub efficiency: Option<Efficiency>,
    pub hottest_functions: Vec<HotFunction>,
    pub hottest_calls: Vec<HotCall>,
}

impl Profile {
    /// None where no process was traced.
    pub(super) fn new(job: &Job, focus: &Focus, replayed: &Replayed) -> Option<Self> {
        let processes = job.process_ids().filter(|&process| focus.has(process)).collect_vec();
        let outcome = |process: &u32| &replayed.verdict.processes[*process as usize];
        let sum = |part: fn(&crate::blame::Times) -> f64| {
            processes.iter().map(|id| part(&outcome(id).times)).sum::<f64>()
        };
        let (compute, held) = (sum(|times| times.compute), sum(|times| times.held));
        let (waiting, moving) = (sum(|times| times.waiting), sum(|times| times.moving).max(0.0));
        // The time between a script's launches is nobody's.
        let lifetime = |process: &u32| match job.launches.len() {
            1 => focus.length(),
            _ => focus.overlap(job.span(*process).start, job.span(*process).end),
        };
        let busy = compute + held + waiting + moving;
        let total =
            Some(processes.iter().map(lifetime).sum::<f64>().max(busy)).filter(|&total| total > 0.0)?;

        let (mut mean, mut most, mut elapsed) = (0.0, 0.0, 0.0);
        for launch in processes.chunk_by(|&a, &b| job.launch_index(a) == job.launch_index(b)) {
            let computed = || launch.iter().map(|process| outcome(process).times.compute);
            let running = launch.iter().map(|process| &outcome(process).running);
            mean += computed().sum::<f64>() / launch.len() as f64;
            most += computed().fold(0.0, f64::max);
            elapsed += running.map(|running| focus.overlap(running.start, running.end)).fold(0.0, f64::max);
        }
        let efficiency = (most > 0.0 && elapsed > 0.0).then(|| Efficiency {
            parallel: mean / elapsed.max(most),
            load_balance: mean / most,
            communication: most / elapsed.max(most),
        });

        // A rank's other threads compute and call beside it, so samples and calls may stand for more time than there is.
        let called: f64 = replayed.sites.all.iter().map(|site| site.time_ns).sum();
        let sampled: f64 = replayed.verdict.functions.iter().map(|(_, ns)| ns).sum();
        let functions = replayed.verdict.functions.iter().filter(|(_, ns)| *ns > 0.0);
        let functions = functions.sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))).take(HOTTEST);
        let calls = replayed.sites.all.iter().filter(|site| site.time_ns > 0.0);
        let calls = calls.sorted_by(|a, b| b.time_ns.total_cmp(&a.time_ns)).take(HOTTEST);
        Some(Self {
            time: TimeSplit {
                compute: compute / total,
                held_up: held / total,
                waiting: waiting / total,
                moving_data: moving / total,
                start_up: 1.0 - busy / total,
            },
            efficiency,
            hottest_functions: functions
                .map(|(name, ns)| HotFunction {
                    function: name.clone(),
                    share: ns * (compute / sampled).min(1.0) / total,
                })
                .collect(),
            hottest_calls: calls
                .map(|site| HotCall {
                    function: site.name.clone(),
                    call_site: site.place.clone(),
                    label: site.label(),
                    calls: site.calls,
                    time_s: site.time_ns / 1e9,
                    share: site.time_ns * ((total - compute) / called).min(1.0) / total,
                })
                .collect(),
        })
    }
}
