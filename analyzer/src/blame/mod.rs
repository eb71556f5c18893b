//! Blame and what-if: whose fault each wait is, and what the job would gain without each cause.
//!
//! Each thread carries a [`Position`] on its [`path`]. In the [`gap`] between calls and the [`transfer`] inside one, its
//! [`activity`] says which cause the time goes to. A step's [`Needs`] say whom it waited for; [`waits`] charges that to
//! [`origins`], and the late one is brought [`level`]. The [`Verdict`] is what is left at the end.

mod activity;
mod drawing;
mod gap;
mod level;
mod needs;
pub mod origins;
mod path;
mod per_cause;
mod prices;
mod queueing;
mod spell;
mod tally;
mod thread;
mod transfer;
mod verdict;
mod waits;
mod warmth;

pub use needs::{Need, Needs, OpenRequest, WaitKind};
pub use path::Position;
pub use per_cause::PerCause;
pub use prices::Price;
pub use thread::Times;
pub use verdict::Verdict;

use crate::causes::{CAUSES, LEVELLED, slowness};
use crate::derived::Sinks;
use crate::job::{Job, ProcessId};
use crate::replay::{Phase, Step, ThreadId};
use crate::scope::Focus;
use crate::sites::Sites;
use activity::Activities;
use foldhash::HashMap;
use origins::Origins;
use path::Legs;
use spell::Spell;
pub use spell::Spells;
use std::ops::Range;
pub use tally::Shifted;
use tally::Tally;
use thread::{InCalls, Thread};
use tracecap_schemas::Archive;
use transfer::Leaving;

/// A shorter wait is a part of moving the data.
pub const MIN_WAIT_NS: i64 = 1_000;
/// A collective may hold a member for this long with nobody late.
const LIBRARY_NS: i64 = 20_000;

pub struct Blame<'a> {
    job: &'a Job,
    focus: &'a Focus,
    threads: Vec<Thread>,
    /// Those of threads that have made no call yet.
    activities: Activities,
    in_calls: Vec<InCalls>,
    /// For each launch, how much sooner `MPI_Init` would have returned without each cause.
    start_up: Vec<Tally>,
    legs: Legs,
    origins: Origins,
    slowness: Vec<f64>,
    prices: prices::Prices,
}

impl<'a> Blame<'a> {
    pub fn new(archive: &Archive, job: &'a Job, focus: &'a Focus) -> Self {
        let mut origins = Origins::default();
        let activities = Activities::load(archive, job, focus, &mut origins);
        let start_up = start_up(job, focus, &activities, &mut origins);
        let (in_calls, legs) = (vec![InCalls::default(); job.launches.len()], Legs::new(job.processes.len()));
        Self {
            job,
            focus,
            threads: Vec::new(),
            activities,
            in_calls,
            start_up,
            legs,
            origins,
            slowness: slowness(job),
            prices: Default::default(),
        }
    }

    /// Each thread's, before any has been added.
    pub fn spells(&self) -> HashMap<(ProcessId, i32), Spells> {
        self.activities.threads.iter().map(|(thread, activity)| (*thread, activity.spells.clone())).collect()
    }

    pub fn add_thread(&mut self, process: ProcessId, tid: i32) -> ThreadId {
        let (id, span) = (self.threads.len() as ThreadId, self.job.span(process));
        self.threads.push(Thread {
            process,
            launch: self.job.launch_index(process) as u32,
            tid,
            drag: 1.0 - 1.0 / self.slowness[process as usize],
            line: Default::default(),
            drawn_until: i64::MIN,
            waited_in_step: Default::default(),
            position: Position::start(id, span.start),
            put_off: None,
            activity: self.activities.threads.remove(&(process, tid)).unwrap_or_default(),
            warmth: Default::default(),
            last_site: None,
            steps: 0,
            last_long_gap: 0..0,
            queue: None,
            running: span,
            in_calls: 0.0,
            times: Times::default(),
            too_slow: Vec::new(),
            waited: Default::default(),
        });
        id
    }

    #[inline]
    pub fn process(&self, thread: ThreadId) -> ProcessId {
        self.threads[thread as usize].process
    }

    #[inline]
    pub fn position(&self, thread: ThreadId) -> Position {
        self.threads[thread as usize].position.clone()
    }

    fn held_ns(&self, thread: ThreadId, span: Range<i64>) -> i64 {
        self.threads[thread as usize].activity.spells.held_ns(span)
    }

    #[inline]
    pub fn is_held(&self, thread: ThreadId, step: &Step) -> bool {
        step.end - step.start > LIBRARY_NS && self.held_ns(thread, step.start..step.end) > 0
    }

    #[inline]
    pub fn enter(&mut self, id: ThreadId, step: &Step) {
        let thread = &mut self.threads[id as usize];
        match step.phase {
            Phase::Init => thread.position = Position::start(id, step.start),
            _ => self.in_calls[thread.launch as usize].change(step.start, 1.0),
        }
        self.work_until(id, step.start, Some(step.site));
    }

    /// A thread spent so long in calls that have no rows of their own.
    pub fn add_summed(&mut self, id: ThreadId, ns: f64) {
        let times = &mut self.threads[id as usize].times;
        (times.compute, times.moving) = (times.compute - ns, times.moving + ns);
    }

    #[inline(always)]
    pub fn leave(&mut self, id: ThreadId, step: &Step, needs: &Needs, sites: &Sites, sinks: &mut Sinks) {
        let (leaving, stalls) = (Leaving { thread: id, step, needs, sites }, &mut sinks.stalls);
        let mut waiting =
            if needs.required.or(needs.suspected).is_some() { self.meet(leaving, stalls) } else { 0.0 };
        if self.threads[id as usize].put_off.is_some() {
            self.catch_up(leaving);
        }
        let ready = self.threads[id as usize].position.at;
        match step.phase {
            Phase::Running => waiting += self.transfer(leaving, stalls),
            Phase::Unfinished => waiting = self.focus.overlap(step.start, step.end),
            Phase::Init | Phase::Finalize => {}
        }

        let thread = &mut self.threads[id as usize];
        if step.phase != Phase::Init {
            self.in_calls[thread.launch as usize].change(step.end, -1.0);
            thread.in_calls += (step.end - step.start) as f64;
        }
        match step.phase {
            Phase::Init => {
                (thread.running.start, thread.position.ahead) =
                    (step.end, self.start_up[thread.launch as usize].clone())
            }
            Phase::Finalize => thread.running.end = ready,
            _ => thread.times.moving += self.focus.overlap(step.start, step.end) - waiting,
        }
        thread.activity.pass_call(step.start..step.end);
        thread.times.waiting += waiting;
        (thread.position.at, thread.last_site, thread.steps) = (step.end, Some(step.site), thread.steps + 1);
        if let Some(recorder) = &mut sinks.recorder {
            self.draw(id, step, needs, recorder);
        }
    }
}

/// No rank leaves `MPI_Init` before all are in it, so the one that a cause held longest holds them all.
fn start_up(job: &Job, focus: &Focus, activities: &Activities, origins: &mut Origins) -> Vec<Tally> {
    let mut gains = vec![PerCause::default(); job.launches.len()];
    for process in job.process_ids() {
        let (Some(activity), Some(end)) =
            (activities.threads.get(&(process, job[process].pid)), job[process].initialised_ns)
        else {
            continue;
        };
        let mut position = Position::default();
        for spell in activity.spells.within(i64::MIN..job.time(process, end)) {
            if let Some(origin) =
                spell.origin.filter(|&origin| CAUSES[origins[origin].cause].counts_at_start_up)
            {
                origins[origin].start_up_ns += focus.overlap(spell.from, spell.to);
                hold(&mut position, &spell, origins, focus);
            }
        }
        let launch = &mut gains[job.launch_index(process)];
        *launch = launch.max(position.ahead.all());
    }
    gains.into_iter().map(Tally::from).collect()
}

/// Puts a spell that a cause is to blame for on a path.
#[inline]
fn hold(position: &mut Position, spell: &Spell, origins: &mut Origins, focus: &Focus) {
    if let Some(origin) = spell.origin.map(|id| &mut origins[id]) {
        origin.add_own(focus, spell.from, spell.to);
        position.spent.add(origin.cause, (spell.to - spell.from) as f64);
        if origin.cause >= LEVELLED {
            position.ahead.add(origin.cause, focus.overlap(spell.from, spell.to));
        }
    }
}
