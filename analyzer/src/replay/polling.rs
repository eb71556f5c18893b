//! Tells the polls in which a thread waits from those that it makes in passing, while it works.

use super::step::Step;
use crate::blame::Spells;
use crate::sites::{Site, SiteId};
use foldhash::HashMap;
use smallvec::SmallVec;
use tracecap_schemas::calls::Outcome;
use tracecap_wire::{Action, Form};

/// Polls that are no further apart than this, not counting time off the CPU, are one wait.
const POLL_GAP_NS: i64 = 5_000;
/// An interrupt parts them for up to this long, and the scheduler does not show it.
const INTERRUPT_NS: i64 = 200_000;
/// A thread has a habit where it walked away from so many of its last 16 runs of polls.
const HABITUAL: u32 = 4;
/// A run there is no wait unless it is so many times as long as the longest that it has walked away from.
const MARGIN: i64 = 4;
/// That length fades over about so many runs, as messages that come in step cut all of them short for a while.
const MEMORY: i64 = 256;

/// How a thread's runs of polls at one site have ended.
#[derive(Default)]
struct Habit {
    /// A bit for each, set where it walked away.
    left: u16,
    /// The longest that it polled before it did so. One odd run no more than doubles it.
    patience_ns: i64,
}

impl Habit {
    fn add(&mut self, left_after_ns: Option<i64>) {
        let most = self.patience_ns.saturating_mul(2).max(POLL_GAP_NS);
        let faded = self.patience_ns - self.patience_ns / MEMORY;
        self.patience_ns = faded.max(left_after_ns.unwrap_or(0).min(most));
        self.left = self.left << 1 | u16::from(left_after_ns.is_some());
    }

    fn would_leave(&self, polled_ns: i64) -> bool {
        self.left.count_ones() >= HABITUAL && polled_ns / MARGIN < self.patience_ns
    }
}

/// How a call stands to the polls before it.
#[derive(Default)]
pub struct Approach {
    /// Where those began, if they are a part of its wait.
    pub polled_from: Option<i64>,
    /// The part of the gap since then in which the thread was not idle.
    pub worked_ns: i64,
    /// See [`Step::in_passing`].
    pub in_passing: bool,
}

/// One thread's polling.
#[derive(Default)]
pub struct Poller {
    /// Polls that found nothing, held back in case the next call ends their wait.
    pub held: Option<Step>,
    /// Where they were made.
    sites: SmallVec<[SiteId; 4]>,
    /// How much more of that wait may be interrupts: half of its time in polls. More is the program's work.
    interruptible_ns: i64,
    habits: HashMap<SiteId, Habit>,
    spells: Spells,
}

fn blocks(site: &Site) -> bool {
    matches!(
        site.kind,
        Some(
            (Action::Complete(_) | Action::Probe | Action::MatchedProbe, _) | (Action::Recv, Form::Blocking)
        )
    )
}

impl Poller {
    pub fn new(spells: Spells) -> Self {
        Self { spells, ..Self::default() }
    }

    /// The thread comes to a call at `start`. Held polls that are no part of it go to `steps`.
    #[inline]
    pub fn approach(
        &mut self,
        (id, site): (SiteId, &Site),
        outcome: Outcome,
        start: i64,
        steps: &mut Vec<Step>,
    ) -> Approach {
        let has_found = site.polls && outcome == Outcome::Done;
        let Some(polls) = self.held.take() else {
            return Approach { in_passing: has_found && self.would_leave(id, 0), ..Approach::default() };
        };
        let worked_ns = self.worked_ns(&polls, start);
        // A poll that never came up empty is not the one that the thread waited for.
        let stays = if site.polls { !has_found || self.sites.contains(&id) } else { blocks(site) };
        let is_one_wait = stays && worked_ns == 0;
        if is_one_wait && outcome == Outcome::Empty {
            return Approach { polled_from: Some(polls.start), ..Approach::default() };
        }
        let polled_ns = self.polled_ns(&polls);
        let in_passing = has_found && self.would_leave(id, if is_one_wait { polled_ns } else { 0 });
        // A long interrupt parts polls too, but a thread that works does more of that than of polling.
        let left_after_ns = (!stays || worked_ns > polled_ns).then_some(polled_ns);
        self.sites.drain(..).for_each(|site| self.habits.entry(site).or_default().add(left_after_ns));
        let polled_from = (is_one_wait && !in_passing).then_some(polls.start);
        steps.extend(polled_from.is_none().then_some(polls));
        Approach { polled_from, worked_ns, in_passing }
    }

    /// Holds back a step whose last polls, from `start` on, found nothing.
    #[inline]
    pub fn hold(&mut self, step: Step, start: i64) {
        let earlier_ns = if self.sites.is_empty() { 0 } else { self.interruptible_ns };
        (self.held, self.interruptible_ns) = (Some(step), earlier_ns + (step.end - start) / 2);
        if !self.sites.contains(&step.site) {
            self.sites.push(step.site);
        }
    }

    fn would_leave(&self, site: SiteId, polled_ns: i64) -> bool {
        self.habits.get(&site).is_some_and(|habit| habit.would_leave(polled_ns))
    }

    /// The length of a run of polls, less what was taken from it. A short one had no time to lose its CPU.
    fn polled_ns(&self, polls: &Step) -> i64 {
        let length = polls.end - polls.start;
        let held = if length > POLL_GAP_NS { self.spells.held_ns(polls.start..polls.end) } else { 0 };
        (length - held).max(1)
    }

    /// How much of the gap between held polls and a call at `start` the thread did not idle in.
    fn worked_ns(&mut self, polls: &Step, start: i64) -> i64 {
        let gap = start - polls.end;
        // Going to sleep and waking take time of their own.
        let is_idle = gap <= POLL_GAP_NS || gap - self.spells.off_cpu_ns(polls.end..start) <= gap / 4;
        if is_idle {
            return 0;
        }
        if gap > self.interruptible_ns.min(INTERRUPT_NS) {
            return gap;
        }
        self.interruptible_ns -= gap;
        0
    }
}
