//! What the scheduler and the sampler saw of each thread.

use super::origins::{FunctionId, Origins};
use super::spell::{Spell, Spells, clipped, fit_between, flatten, within};
use crate::causes::{self, CAUSES, Hold, MIGRATION, Stretch, UNEXPLAINED};
use crate::job::{Job, ProcessId};
use crate::scope::Focus;
use foldhash::HashMap;
use std::ops::Range;
use tracecap_schemas::tables::{self, Migration, OffCpu};
use tracecap_schemas::{Archive, Text};

pub struct Sample {
    pub at: i64,
    pub period_ns: u32,
    /// None once it is known to lie in an MPI call.
    pub function: Option<FunctionId>,
}

/// Each list is in time order.
pub struct Activity {
    pub spells: Spells,
    pub samples: Vec<Sample>,
    pub migrations: Vec<i64>,
    /// The first spell and sample that the replay has not passed.
    next_spell: usize,
    next_sample: usize,
    /// When those begin, or earlier. Most calls are done with a look at these.
    next_spell_at: i64,
    next_sample_at: i64,
}

impl Default for Activity {
    fn default() -> Self {
        let (spells, samples, migrations, next_spell, next_sample) = Default::default();
        Self {
            spells,
            samples,
            migrations,
            next_spell,
            next_sample,
            next_spell_at: i64::MIN,
            next_sample_at: i64::MIN,
        }
    }
}

impl Activity {
    /// Whether no spell begins before this time that the replay has not passed.
    #[inline]
    pub fn is_calm_until(&self, time: i64) -> bool {
        time <= self.next_spell_at
    }

    /// The parts of spells that lie in a stretch of time, for stretches that come in time order.
    #[inline]
    pub fn next_spells(&mut self, span: Range<i64>) -> impl Iterator<Item = Spell> {
        let spells = &self.spells.0;
        while spells.get(self.next_spell).is_some_and(|spell| spell.to <= span.start) {
            self.next_spell += 1;
        }
        self.next_spell_at = spells.get(self.next_spell).map_or(i64::MAX, |spell| spell.from);
        clipped(&spells[self.next_spell..], span)
    }

    /// Leaves the samples in a call out of the program's own functions.
    #[inline]
    pub fn pass_call(&mut self, call: Range<i64>) {
        if call.end <= self.next_sample_at {
            return;
        }
        while let Some(sample) = self.samples.get_mut(self.next_sample).filter(|sample| sample.at < call.end)
        {
            sample.function = sample.function.filter(|_| sample.at < call.start);
            self.next_sample += 1;
        }
        self.next_sample_at = self.samples.get(self.next_sample).map_or(i64::MAX, |sample| sample.at);
    }

    /// The functions sampled between calls in a stretch of time, each with the time that it stands for.
    pub fn functions(&self, span: Range<i64>) -> impl Iterator<Item = (FunctionId, f64)> {
        let first = self.samples.partition_point(|sample| sample.at < span.start);
        let samples = self.samples[first..].iter().take_while(move |sample| sample.at < span.end);
        samples.filter_map(|sample| Some((sample.function?, sample.period_ns.into())))
    }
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
        let [mut spells, mut vague]: [HashMap<_, Vec<_>>; 2] = Default::default();
        archive.each().for_each(|row: OffCpu| {
            let Some(process) = job.id(row.process) else { return };
            let with_kernel = row.start_ns.saturating_sub(row.kernel_ns.unwrap_or(0));
            let [from, start, to] = [with_kernel, row.start_ns, row.end_ns()].map(|ns| job.time(process, ns));
            let origin =
                causes::claim(&job[process], &row).map(|(cause, detail)| origins.id(process, cause, detail));
            // Neither the kernel's share nor the parts of a summed spell have known places.
            let exact_from = if row.switches > 1 { to } else { start };
            let (exact, rest) = (Spell::new(exact_from..to, origin), Spell::new(from..exact_from, origin));
            spells.entry((process, row.tid)).or_default().extend((exact_from < to).then_some(exact));
            if from < exact_from {
                vague.entry((process, row.tid)).or_default().push(rest);
            }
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
        for (thread, spells) in &mut spells {
            spells.sort_by_key(|spell| spell.from);
            *spells = fit_between(std::mem::take(spells), vague.remove(thread).unwrap_or_default());
        }
        let mut laid_over = Vec::new();
        for (cause, stretches) in CAUSES.iter().map(|cause| (cause.stretches)(job)).enumerate() {
            for Stretch { process, tid, span, detail, hold } in stretches {
                let origin = origins.id(process, cause, detail);
                origins[origin].times += i64::from(focus.overlap(span.start, span.end) > 0.0);
                let asleep = within(spells.entry((process, tid)).or_default(), span.clone())
                    .filter(|spell| hold == Hold::InCallsOrAsleep && spell.origin.is_none());
                laid_over
                    .extend(asleep.map(|spell| ((process, tid), Spell { origin: Some(origin), ..spell })));
                laid_over.push((
                    (process, tid),
                    Spell { only_in_calls: hold != Hold::Always, ..Spell::new(span, Some(origin)) },
                ));
            }
        }
        laid_over.into_iter().for_each(|(thread, spell)| spells.entry(thread).or_default().push(spell));
        let blamed = |code: &tables::Code| {
            let library = code.module.as_deref()?.rsplit('/').next()?;
            Some((
                code.code,
                (CAUSES.iter().position(|cause| (cause.sampled)(library))?, Text::from(library)),
            ))
        };
        let blamed_code: HashMap<_, _> = job.transport.code.values().filter_map(blamed).collect();
        let mut ids = HashMap::default();
        archive.each().for_each(|row: tables::Sample| {
            let Some(process) = job.id(row.process) else { return };
            if let Some((cause, library)) = blamed_code.get(&row.code) {
                let origin = Some(origins.id(process, *cause, Some(library.clone())));
                let at = job.time(process, row.time_ns);
                let spell = Spell {
                    is_sampled: true,
                    ..Spell::new(at - row.period_ns.clamp(0, 1 << 30)..at, origin)
                };
                spells.entry((process, row.tid)).or_default().push(spell);
            }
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
        // What a thread is blocked in says more than that it is blocked, and what holds it more than what may.
        let layer = |spell: &Spell| match spell.origin.map(|origin| origins[origin].cause) {
            None => 0,
            Some(UNEXPLAINED) => 1,
            _ if spell.only_in_calls || spell.is_sampled => 2,
            _ => 3,
        };
        for activity in threads.values_mut() {
            activity.samples.sort_by_key(|sample| sample.at);
            activity.migrations.sort_unstable();
        }
        for (thread, spells) in spells {
            threads.entry(thread).or_default().spells = Spells(flatten(spells, layer).into());
        }
        Self { threads, functions }
    }
}
