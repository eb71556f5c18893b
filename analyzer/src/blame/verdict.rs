//! What the replay has found out by the end.

use super::origins::Origin;
use super::thread::SlowTransfer;
use super::{Blame, PerCause, Times};
use crate::job::{Job, ProcessId};
use crate::replay::ThreadId;
use itertools::Itertools;
use std::ops::Range;
use tracecap_schemas::Text;

/// A process, as its busiest caller shows it.
#[derive(Clone, Default)]
pub struct Outcome {
    pub times: Times,
    /// The waiting of all its threads, by first cause.
    pub waited: PerCause,
    /// From the end of `MPI_Init` until all have come to `MPI_Finalize`.
    pub running: Range<i64>,
    pub too_slow: Vec<SlowTransfer>,
}

pub struct Verdict {
    /// How much sooner the job would have ended without each cause.
    pub gains: PerCause,
    pub origins: Vec<Origin>,
    pub processes: Vec<Outcome>,
    /// The sampled functions, each with its time between calls.
    pub functions: Vec<(Text, f64)>,
    pub prices: super::prices::Prices,
}

impl Verdict {
    /// The time in slow transfers that every rank has had. A slow network makes nobody late.
    pub fn too_slow_for_all(&self, job: &Job) -> f64 {
        let ranks = job.process_ids().filter(|&process| job.is_member(process));
        let slow = ranks.map(|process| {
            self.processes[process as usize]
                .too_slow
                .iter()
                .map(|slow| slow.span.end - slow.span.start)
                .sum::<i64>()
        });
        slow.min().unwrap_or(0) as f64
    }
}

impl Blame<'_> {
    pub fn finish(mut self) -> Verdict {
        let mut leads: Vec<Option<ThreadId>> = vec![None; self.job.processes.len()];
        let mut processes = vec![Outcome::default(); leads.len()];
        for (thread, id) in self.threads.iter().zip(0..).sorted_by_key(|(thread, _)| thread.steps) {
            leads[thread.process as usize] = Some(id);
            let outcome = &mut processes[thread.process as usize];
            outcome.waited = outcome.waited + *thread.waited;
        }
        let mut leads_of = Vec::new();
        for (process, lead) in self.job.process_ids().zip(leads) {
            let lead = lead.unwrap_or_else(|| self.add_thread(process, self.job[process].pid));
            let end = self.threads[lead as usize].running.end;
            if end > self.threads[lead as usize].position.at {
                self.work_until(lead, end, None);
            }
            let (thread, outcome) = (&mut self.threads[lead as usize], &mut processes[process as usize]);
            (outcome.times, outcome.running) = (thread.times, thread.running.clone());
            outcome.too_slow = std::mem::take(&mut thread.too_slow);
            leads_of.push(lead);
        }

        let mut sampled = vec![0.0; self.activities.functions.len()];
        let callers = self.threads.iter().map(|thread| (thread.process, &thread.activity));
        let others = self.activities.threads.iter().map(|(&(process, _), activity)| (process, activity));
        for (process, activity) in callers.chain(others).filter(|(process, _)| self.focus.has(*process)) {
            let (running, focus) = (&processes[process as usize].running, &self.focus.span);
            for (function, ns) in
                activity.functions(running.start.max(focus.start)..running.end.min(focus.end))
            {
                sampled[function as usize] += ns;
            }
        }
        let gains = self.gains(&leads_of);
        let functions = self.activities.functions.into_iter().zip(sampled).collect();
        Verdict { gains, origins: self.origins.all, processes, functions, prices: self.prices }
    }

    /// A launch ends with its last rank. Launches that follow each other add their gains. How those that overlap depend
    /// on each other is not known, so the largest gain among them counts, and an MPI job's helpers have none.
    fn gains(&self, leads: &[ThreadId]) -> PerCause {
        let has_mpi = |process: ProcessId| self.job[process].mpi_library.is_some();
        let any_mpi = self.job.process_ids().any(has_mpi);
        let ending = |process: ProcessId| {
            let position = &self.threads[leads[process as usize] as usize].position;
            (self.job.span(process), position.at, position.shifted())
        };
        let launches = self.job.launches.iter().filter_map(|launch| {
            let members = launch
                .processes
                .clone()
                .filter(|&process| self.focus.has(process) && has_mpi(process) == any_mpi);
            // Where no call is seen, neither is who waits for whom. The rank that lost most is taken to hold up the rest.
            let is_blind = launch.processes.clone().all(|process| self.job[process].untraceable.is_some());
            let lost = members
                .clone()
                .filter(|_| is_blind)
                .map(|process| self.threads[leads[process as usize] as usize].position.ahead.all())
                .reduce(PerCause::max);
            let last = members
                .map(ending)
                .reduce(|a, b| (a.0.start.min(b.0.start)..a.0.end.max(b.0.end), a.1.max(b.1), a.2.max(b.2)));
            last.map(|(span, end, shifted)| (span, lost.unwrap_or(PerCause::splat(end as f64) - shifted)))
        });
        let (mut earlier, mut stage, mut stage_end) = (PerCause::default(), PerCause::default(), i64::MIN);
        for (span, gain) in launches.sorted_by_key(|(span, _)| span.start) {
            if span.start >= stage_end {
                earlier = earlier + std::mem::take(&mut stage);
            }
            (stage, stage_end) = (stage.max(gain), stage_end.max(span.end));
        }
        earlier + stage
    }
}
