//! Blame and what-if: whose fault each wait is, and what the job would gain without each cause.
//!
//! Each thread carries a [`Position`] on its [`path`]. Between calls and inside them, its [`activity`] says
//! which cause the time goes to. A step's [`Needs`] say whom it waited for, and [`waits`] charges that to
//! [`origins`]. The [`Verdict`] is what is left at the end.

mod activity;
mod drawing;
mod needs;
pub mod origins;
mod path;
mod per_cause;
mod prices;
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

use crate::causes::{
    CAUSES, GPU_WAIT, GROWING_WITH_WORK, LEVELLED, MIGRATION, OWN_WORK, SLOW_HOST, slowness,
};
use crate::derived::{Sink, Sinks};
use crate::job::{Job, ProcessId};
use crate::replay::{Phase, Step, ThreadId};
use crate::scope::Focus;
use crate::sites::{SiteId, Sites};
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
use tracecap_schemas::tables::Stall;
use transfer::Leaving;
use waits::Wait;

/// A shorter wait is a part of moving the data.
pub const MIN_WAIT_NS: i64 = 1_000;
/// A collective may hold a member for this long with nobody late.
const LIBRARY_NS: i64 = 20_000;

/// A stay outside MPI that is shorter than this holds up no transfer for long.
const LONG_GAP_NS: i64 = 100_000;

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
            drawn_until: i64::MIN,
            waited_in_step: Default::default(),
            position: Position::start(id, span.start),
            activity: self.activities.threads.remove(&(process, tid)).unwrap_or_default(),
            warmth: Default::default(),
            last_site: None,
            steps: 0,
            last_long_gap: 0..0,
            queue: None,
            running: span,
            in_calls: 0.0,
            times: Times::default(),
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

    /// Time off the CPU that the thread did not choose.
    fn held_ns(&self, thread: ThreadId, span: Range<i64>) -> i64 {
        let spells = self.threads[thread as usize].activity.spells.within(span);
        spells.filter(Spell::holds).map(|spell| spell.to - spell.from).sum()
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

    /// Moves a thread through the gap before its next call.
    #[inline]
    fn work_until(&mut self, id: ThreadId, end: i64, next_site: Option<SiteId>) {
        let thread = &self.threads[id as usize];
        let gap = thread.position.at.min(end)..end;
        let is_plain = thread.activity.is_calm_until(end)
            && thread.warmth.has_passed(&thread.activity.migrations)
            && thread.drag == 0.0;
        let (held, held_in_focus) =
            if is_plain { (0, 0.0) } else { self.hold_in_gap(id, gap.clone(), next_site) };
        let thread = &mut self.threads[id as usize];
        thread.position.spent.add(OWN_WORK, (end - gap.start - held) as f64);
        thread.position.at = end;
        thread.times.compute += (self.focus.overlap(gap.start, end) - held_in_focus).max(0.0);
        thread.times.held += held_in_focus;
        if end - gap.start >= LONG_GAP_NS {
            thread.last_long_gap = gap;
        }
    }

    /// Puts on a thread's path what held it between two calls. Returns that time, and its part in the focus.
    fn hold_in_gap(&mut self, id: ThreadId, gap: Range<i64>, next_site: Option<SiteId>) -> (i64, f64) {
        let (thread, end) = (&mut self.threads[id as usize], gap.end);
        let (mut held, mut ran, mut held_in_focus) = (0, end - gap.start, 0.0);
        for spell in thread.activity.next_spells(gap).filter(|spell| !spell.only_in_calls) {
            ran -= spell.to - spell.from;
            if let Some(origin) = spell.origin {
                held += spell.to - spell.from;
                // A wait for a GPU is the rank's work, done elsewhere.
                if self.origins[origin].cause != GPU_WAIT {
                    held_in_focus += self.focus.overlap(spell.from, spell.to);
                }
                hold(&mut thread.position, &spell, &mut self.origins, self.focus);
            }
        }
        let sites = thread
            .last_site
            .zip(next_site)
            .filter(|_| !thread.warmth.has_passed(&thread.activity.migrations));
        let refill = sites.map_or(0, |sites| {
            thread.warmth.refill_ns(&thread.activity.migrations, sites, end, ran as f64) as i64
        });
        let drag = ((ran - refill) as f64 * thread.drag) as i64;
        for (cause, ns) in [(MIGRATION, refill), (SLOW_HOST, drag)].into_iter().filter(|(_, ns)| *ns > 0) {
            let spell = Spell::new(end - ns..end, Some(self.origins.id(thread.process, cause, None)));
            hold(&mut thread.position, &spell, &mut self.origins, self.focus);
            (held, held_in_focus) = (held + ns, held_in_focus + self.focus.overlap(end - ns, end));
        }
        (held, held_in_focus)
    }

    /// A thread spent so long in calls that have no rows of their own.
    pub fn add_summed(&mut self, id: ThreadId, ns: f64) {
        let times = &mut self.threads[id as usize].times;
        (times.compute, times.moving) = (times.compute - ns, times.moving + ns);
    }

    /// A thread arrives where `waiter` is already waiting for it.
    pub fn level_with_waiter(&mut self, id: ThreadId, waiter: ThreadId) {
        let (late, early) = (&self.threads[id as usize], &self.threads[waiter as usize]);
        let wait = late.position.at - early.position.at;
        if wait >= MIN_WAIT_NS {
            // A rank that works less than half as much as the rest, such as a master, does not make them late.
            let peers = (self.job.launch(late.process).processes.len().max(2) - 1) as f64;
            let elapsed = (late.position.at - early.running.start).max(wait) as f64;
            let in_calls = self.in_calls[self.job.launch_index(late.process)].total() - late.in_calls;
            let (usual_work, own_work) = (elapsed - in_calls / peers, elapsed - early.in_calls - wait as f64);
            let idle_share =
                if 2.0 * own_work < usual_work { (usual_work - own_work) / elapsed } else { 0.0 };
            let excused = idle_share * (late.position.at - early.position.since) as f64;
            self.level(id, &early.position.clone(), wait as f64 - excused);
        }
    }

    /// Takes off, in the what-if, up to `most` of what a late thread has done beyond `peer`.
    pub fn level(&mut self, id: ThreadId, peer: &Position, most: f64) {
        let late = &mut self.threads[id as usize].position;
        if most < MIN_WAIT_NS as f64 {
            return;
        }
        for cause in 0..LEVELLED {
            let beyond =
                (late.spent.of(cause) - late.levelled[cause]) - (peer.spent.of(cause) - peer.levelled[cause]);
            let gain = beyond.clamp(0.0, most);
            late.levelled[cause] += gain;
            let saved = if cause == OWN_WORK { most.min(gain * dilation(late, peer, gain)) } else { gain };
            let in_focus = self.focus.overlap(late.at - saved as i64, late.at);
            late.ahead.add(cause, in_focus);
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, id: ThreadId, step: &Step, needs: &Needs, sites: &Sites, sinks: &mut Sinks) {
        let (leaving, stalls) = (Leaving { thread: id, step, needs, sites }, &mut sinks.stalls);
        let mut waiting =
            if needs.required.or(needs.suspected).is_some() { self.meet(leaving, stalls) } else { 0.0 };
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

    /// Moves a thread to when the last of its partners came, and returns how much of that was waiting.
    #[inline]
    fn meet(&mut self, Leaving { thread: id, step, needs, sites }: Leaving, stalls: &mut Sink<Stall>) -> f64 {
        let required_at = needs.required.map_or(step.start, |need| need.position.at.max(step.start));
        let suspected = needs.suspected.filter(|need| self.was_awaited(id, need, required_at));
        let last = suspected.or(needs.required).filter(|need| need.position.at - step.start >= MIN_WAIT_NS);
        let waiting = last.map_or(0.0, |need| self.charge(&Wait { thread: id, step, need, sites }, stalls));
        let position = &mut self.threads[id as usize].position;
        needs.shifted.iter().for_each(|shifted| position.wait_for(shifted.at, &shifted.ahead));
        suspected.iter().for_each(|need| position.wait_for(need.position.at, &need.position.ahead));
        if let Some(need) = last {
            **position = self.legs.hand_over(need.position, id);
        }
        waiting
    }

    /// Whether a call was still there when a partner came because it needed that partner.
    #[inline]
    fn was_awaited(&self, id: ThreadId, need: &Need, since: i64) -> bool {
        let length = need.position.at - since;
        let least = if matches!(need.kind, WaitKind::Collective) { LIBRARY_NS } else { MIN_WAIT_NS };
        length >= least && 2 * self.held_ns(id, since..need.position.at) < length
    }
}

/// How many times longer than its `work` the late thread has taken over it, since the two were last together.
fn dilation(late: &Position, peer: &Position, work: f64) -> f64 {
    let taken: f64 =
        GROWING_WITH_WORK.iter().map(|&cause| (late.spent.of(cause) - peer.spent.of(cause)).max(0.0)).sum();
    1.0 + taken / ((late.at - late.since.max(peer.since)) as f64 - taken).max(work).max(1.0)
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
