//! Walks all threads' calls once, in time order, with bounded state.
//!
//! The [`feed`] reads windows of calls. The [`script`] makes [`step`]s of them, following [`requests`] from
//! call to call. As each step is entered and left, the [`matcher`] pairs [`messages`], fills [`gatherings`],
//! and tells [`Blame`] whom the step had to wait for.

mod ahead;
mod feed;
mod gatherings;
mod matcher;
mod messages;
pub mod remains;
mod requests;
mod rows;
mod script;
mod step;
mod trust;

pub use rows::Totals;
pub use step::{Channel, Intent, Occasion, Phase, Step, ThreadId, Ticket};

use crate::blame::{Blame, Verdict};
use crate::derived::Sinks;
use crate::job::{Groups, Job, ProcessId};
use crate::progress;
use crate::scope::Focus;
use crate::sites::Sites;
use feed::{Fed, Feed};
use itertools::Itertools;
use matcher::Matcher;
use messages::{RECEIVE, SEND};
use remains::{Remains, Unreceived};
use rows::Rows;
use script::Script;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use tracecap_schemas::Archive;
use trust::Trust;

pub struct Replayed {
    pub verdict: Verdict,
    pub sites: Sites,
    pub totals: Totals,
    pub calls: i64,
    /// Calls of processes that have no row.
    pub stray_calls: i64,
    /// Processes with calls that could not be matched, since earlier ones are missing.
    pub distrusted: Vec<ProcessId>,
    /// From when calls were only summed, for lack of room.
    pub summed_from: Option<i64>,
    pub remains: Remains,
}

/// A thread's next event. At equal times, entries come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    time: i64,
    leaves: bool,
    thread: ThreadId,
}

pub fn run(archive: &Archive, job: &Job, focus: &Focus, sinks: &mut Sinks) -> Replayed {
    let all_groups = Groups::load(archive, job);
    let groups = &all_groups;
    let (mut feed, mut script) = (Feed::new(archive, job), Script::new(job, groups, focus));
    let mut matcher = Matcher {
        blame: Blame::new(archive, job, focus),
        trust: Trust::new(job),
        rows: Rows { job, groups, sinks, totals: Totals::default() },
        messages: Default::default(),
        gatherings: Default::default(),
        early: vec![(0, 0); job.processes.len()],
        mismatches: Vec::new(),
    };
    let (mut events, mut summed_from) = (BinaryHeap::new(), None);
    loop {
        let due = feed.due();
        progress::set(due.map(|at| at as f64 / job.wall_ns as f64));
        if due.is_none() {
            script.close();
        }
        for thread in script.woken.drain(..) {
            let time = script.queues[thread as usize].steps[0].start;
            events.push(Reverse(Event { time, leaves: false, thread }));
        }
        play(&mut events, due.unwrap_or(i64::MAX), &mut script, &mut matcher);
        match feed.next() {
            Some(Fed::Window(window)) => {
                script.add(&window, &mut matcher.blame);
                matcher.rows.sinks.recorder.iter_mut().for_each(|recorder| matcher.blame.add_lanes(recorder));
                for (process, from) in script.summed.drain(..) {
                    matcher.trust.lose(process, from);
                    summed_from = Some(from.min(summed_from.unwrap_or(from)));
                }
            }
            Some(Fed::Hole { part, after }) => matcher.trust.lose_part(job, &part, after),
            None if due.is_none() => break,
            None => {}
        }
    }

    let Matcher { blame, trust, mut rows, messages, gatherings, mismatches, .. } = matcher;
    messages.leftovers().for_each(|message| rows.message(message, &script.sites));
    gatherings.all.iter().for_each(|(id, gathering)| rows.collective(id as u32, gathering, &script.sites));
    rows.sinks.recorder.iter_mut().for_each(|recorder| blame.draw_rest(recorder));
    let is_matched = |ticket: &Ticket| match (ticket.link, ticket.intent) {
        (None, _) | (_, Intent::Join { .. }) => false,
        (Some(link), _) => messages[link].ends.iter().all(Option::is_some),
    };
    let tickets = script.tickets.iter().filter(|(_, ticket)| !ticket.cancelled);
    let unreceived = messages
        .leftovers()
        .filter(|message| message.ends[RECEIVE].is_none())
        .unique_by(|message| message.channel);
    let unreceived = unreceived.filter_map(|message| {
        message.ends[SEND].as_ref().map(|end| Unreceived {
            channel: message.channel,
            sender: end.process,
            site: end.site,
        })
    });
    let remains = Remains {
        trails: script.queues.into_iter().map(|queue| queue.trail).collect(),
        tickets: tickets.map(|(id, ticket)| (id as u32, (*ticket, is_matched(ticket)))).collect(),
        unreceived: unreceived.collect(),
        communicators: script.requests.iter().map(|requests| requests.communicators).collect(),
        joined: script.requests.into_iter().map(|requests| requests.collectives).collect(),
        mismatches,
        groups: Groups::default(),
    };
    Replayed {
        verdict: blame.finish(),
        sites: script.sites,
        totals: rows.totals,
        calls: script.calls,
        stray_calls: script.strays,
        distrusted: trust.distrusted(),
        summed_from,
        remains: Remains { groups: all_groups, ..remains },
    }
}

/// Plays the events before `until`.
fn play(events: &mut BinaryHeap<Reverse<Event>>, until: i64, script: &mut Script, matcher: &mut Matcher) {
    while let Some(mut next) = events.peek_mut().filter(|next| next.0.time < until) {
        let Event { leaves, thread, .. } = next.0;
        let steps = &mut script.queues[thread as usize].steps;
        if leaves {
            matcher.leave(thread, &steps[0], &mut script.tickets, &script.sites);
            steps.pop_front();
        } else {
            matcher.enter(thread, &steps[0], &mut script.tickets, &script.sites);
        }
        match steps.front() {
            Some(step) => {
                next.0 = Event { time: if leaves { step.start } else { step.end }, leaves: !leaves, thread }
            }
            None => drop(PeekMut::pop(next)),
        }
    }
}
