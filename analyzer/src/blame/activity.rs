//! What the scheduler and the sampler saw of each thread.

use super::origins::{FunctionId, OriginId, Origins};
use crate::causes::{self, MIGRATION};
use crate::job::{Job, ProcessId};
use crate::scope::Focus;
use foldhash::HashMap;
use std::ops::Range;
use tracecap_schemas::tables::{self, Migration, OffCpu};
use tracecap_schemas::{Archive, Text};

/// Time off the CPU.
pub struct Spell {
    pub from: i64,
    pub to: i64,
    /// None where the thread slept by its own choice.
    pub origin: Option<OriginId>,
}

pub struct Sample {
    pub at: i64,
    pub period_ns: u32,
    /// None once it is known to lie in an MPI call.
    pub function: Option<FunctionId>,
}

/// Each list is in time order.
#[derive(Default)]
pub struct Activity {
    spells: Vec<Spell>,
    pub samples: Vec<Sample>,
    pub migrations: Vec<i64>,
    /// The first spell and sample that the replay has not passed.
    next_spell: usize,
    next_sample: usize,
}

impl Activity {
    /// The parts of spells that lie in a stretch of time.
    pub fn spells(&self, span: Range<i64>) -> impl Iterator<Item = Spell> {
        let first = self.spells.partition_point(|spell| spell.to <= span.start);
        clipped(&self.spells[first..], span)
    }

    /// The same, for stretches that come in time order.
    #[inline]
    pub fn next_spells(&mut self, span: Range<i64>) -> impl Iterator<Item = Spell> {
        while self.spells.get(self.next_spell).is_some_and(|spell| spell.to <= span.start) {
            self.next_spell += 1;
        }
        clipped(&self.spells[self.next_spell..], span)
    }

    /// Leaves the samples in a call out of the program's own functions.
    #[inline]
    pub fn pass_call(&mut self, call: Range<i64>) {
        while let Some(sample) = self.samples.get_mut(self.next_sample).filter(|sample| sample.at < call.end)
        {
            sample.function = sample.function.filter(|_| sample.at < call.start);
            self.next_sample += 1;
        }
    }

    /// The functions sampled between calls in a stretch of time, each with the time that it stands for.
    pub fn functions(&self, span: Range<i64>) -> impl Iterator<Item = (FunctionId, f64)> {
        let first = self.samples.partition_point(|sample| sample.at < span.start);
        let samples = self.samples[first..].iter().take_while(move |sample| sample.at < span.end);
        samples.filter_map(|sample| Some((sample.function?, sample.period_ns.into())))
    }
}

#[inline]
fn clipped(spells: &[Spell], span: Range<i64>) -> impl Iterator<Item = Spell> {
    let within = spells.iter().take_while(move |spell| spell.from < span.end && span.start < span.end);
    within.map(move |spell| Spell { from: spell.from.max(span.start), to: spell.to.min(span.end), ..*spell })
}

#[derive(Default)]
pub struct Activities {
    /// By process and thread id.
    pub threads: HashMap<(ProcessId, i32), Activity>,
    pub functions: Vec<Text>,
}

impl Activities {
    pub fn load(archive: &Archive, job: &Job, focus: &Focus, origins: &mut Origins) -> Self {
        let Self { mut threads, mut functions } = Self::default();
        archive.each().for_each(|row: OffCpu| {
            let Some(process) = job.id(row.process) else { return };
            let (from, to) = (job.time(process, row.start_ns), job.time(process, row.end_ns()));
            let origin = causes::claim(&row).map(|(cause, detail)| origins.id(process, cause, detail));
            threads.entry((process, row.tid)).or_default().spells.push(Spell { from, to, origin });
            if let Some(origin) = origin.map(|id| &mut origins[id]).filter(|_| focus.overlap(from, to) > 0.0)
            {
                origin.times += if origin.cause == MIGRATION { 0 } else { row.switches.into() };
                origin.cpus.extend(row.cpu);
                if origin.longest.as_ref().is_none_or(|longest| longest.duration_ns < row.duration_ns) {
                    origin.longest = Some(row);
                }
            }
        });
        archive.each().for_each(|row: Migration| {
            let Some(process) = job.id(row.process) else { return };
            let at = job.time(process, row.time_ns);
            threads.entry((process, row.tid)).or_default().migrations.push(at);
            if focus.span.contains(&at) {
                let origin = origins.id(process, MIGRATION, None);
                origins[origin].times += 1;
                origins[origin].cpus.extend([row.from_cpu, row.to_cpu]);
            }
        });
        let mut ids = HashMap::default();
        archive.each().for_each(|row: tables::Sample| {
            let Some(process) = job.id(row.process) else { return };
            let function = row.function.map(|name| {
                *ids.entry(name).or_insert_with_key(|name| {
                    functions.push(name.clone());
                    functions.len() as FunctionId - 1
                })
            });
            let sample =
                Sample { at: job.time(process, row.time_ns), period_ns: row.period_ns as u32, function };
            threads.entry((process, row.tid)).or_default().samples.push(sample);
        });
        for activity in threads.values_mut() {
            activity.samples.sort_by_key(|sample| sample.at);
            activity.migrations.sort_unstable();
            activity.spells.sort_by_key(|spell| spell.from);
            // Rows that sum short spells are only roughly placed.
            let mut end = i64::MIN;
            activity.spells.retain_mut(|spell| {
                spell.from = spell.from.max(end);
                end = end.max(spell.to);
                spell.from < spell.to
            });
        }
        Self { threads, functions }
    }
}
