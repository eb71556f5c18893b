//! Walks all threads' calls once, in time order, with bounded state.
//!
//! The [`feed`] reads windows of calls. On a thread of its own, the [`script`] makes [`step`]s of them, following
//! [`requests`] and [`polling`] from call to call. As the [`stage`] enters and leaves each step, the [`matcher`] pairs
//! [`messages`], fills [`gatherings`], and tells [`Blame`] whom the step had to wait for.

mod ahead;
mod feed;
mod gatherings;
mod matcher;
mod messages;
mod polling;
pub mod remains;
mod requests;
mod rows;
mod script;
mod stage;
mod step;
mod tickets;
mod trust;

pub use rows::Totals;
pub use step::{Channel, Intent, Occasion, Phase, Step, ThreadId, Ticket};

use crate::blame::{Blame, Verdict};
use crate::derived::Sinks;
use crate::job::{Groups, Job, ProcessId};
use crate::progress;
use crate::scope::Focus;
use crate::sites::Sites;
use feed::Feed;
use itertools::Itertools;
use matcher::Matcher;
use messages::{RECEIVE, SEND};
use remains::{Remains, Unreceived};
use rows::Rows;
use script::{Batch, Script};
use stage::Stage;
use std::sync::mpsc::{Receiver, sync_channel};
use tracecap_schemas::Archive;
use trust::Trust;

/// All hosts need their next batch at about the same time, so the script may get ahead by half as many. While a timeline is
/// recorded, the script is far from the slower of the two, and the room is better left to that.
fn batches_ahead(job: &Job, sinks: &Sinks) -> usize {
    if sinks.recorder.is_some() { 2 } else { (job.clock_hosts.len() / 2).clamp(2, 128) }
}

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

pub fn run(archive: &Archive, job: &Job, focus: &Focus, sinks: &mut Sinks) -> Replayed {
    let all_groups = Groups::load(archive, job);
    let groups = &all_groups;
    let blame = Blame::new(archive, job, focus);
    let script = Script::new(job, groups, focus, blame.spells());
    let mut matcher = Matcher {
        blame,
        trust: Trust::new(job),
        rows: Rows { job, groups, sinks, sites: Sites::new(), totals: Totals::default() },
        tickets: Vec::new(),
        messages: Default::default(),
        gatherings: Default::default(),
        early: vec![(0, 0); job.processes.len()],
        mismatches: Vec::new(),
    };
    let (summed_from, script) = std::thread::scope(|scope| {
        let (sender, batches) = sync_channel(batches_ahead(job, matcher.rows.sinks));
        let writer = scope.spawn(move || script.write(Feed::new(archive, job), sender));
        (play(batches, &mut matcher), writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });

    let Matcher { blame, trust, mut rows, tickets, messages, gatherings, mismatches, .. } = matcher;
    messages.leftovers().for_each(|message| rows.message(message));
    gatherings.all.iter().for_each(|(id, gathering)| rows.collective(id as u32, gathering));
    rows.sinks.recorder.iter_mut().for_each(|recorder| blame.draw_rest(recorder));
    let is_matched = |ticket: &Ticket| match (ticket.link, ticket.intent) {
        (None, _) | (_, Intent::Join { .. }) => false,
        (Some(link), _) => messages[link].ends.iter().all(Option::is_some),
    };
    let tickets = tickets
        .iter()
        .enumerate()
        .filter_map(|(id, ticket)| Some((id, ticket.as_ref().filter(|ticket| !ticket.cancelled)?)));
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
        trails: script.tracks.into_iter().map(|track| track.trail).collect(),
        tickets: tickets.map(|(id, ticket)| (id as u32, (*ticket, is_matched(ticket)))).collect(),
        unreceived: unreceived.collect(),
        communicators: script.requests.iter().map(|requests| requests.communicators).collect(),
        joined: script.requests.into_iter().map(|requests| requests.collectives).collect(),
        mismatches,
        groups: Groups::default(),
    };
    Replayed {
        verdict: blame.finish(),
        calls: script.sites.all.iter().map(|site| site.calls).sum(),
        sites: script.sites,
        totals: rows.totals,
        stray_calls: script.strays,
        distrusted: trust.distrusted(),
        summed_from,
        remains: Remains { groups: all_groups, ..remains },
    }
}

/// Returns from when calls were only summed.
fn play(batches: Receiver<Batch>, matcher: &mut Matcher) -> Option<i64> {
    let (job, mut stage, mut summed_from) = (matcher.rows.job, Stage::default(), None);
    for Batch { threads, sites, lines, amendments, summed, hole, until } in batches {
        for (process, tid) in threads {
            matcher.blame.add_thread(process, tid);
        }
        matcher.rows.sinks.recorder.iter_mut().for_each(|recorder| matcher.blame.add_lanes(recorder));
        matcher.rows.sites.all.extend(sites);
        lines.into_iter().for_each(|(thread, lines)| stage.add(thread, &lines));
        amendments.into_iter().for_each(|amendment| stage.amend(amendment, matcher));
        for summed in summed {
            matcher.trust.lose(summed.process, summed.from);
            matcher.blame.add_summed(summed.thread, summed.ns);
            summed_from = Some(summed.from.min(summed_from.unwrap_or(summed.from)));
        }
        hole.into_iter().for_each(|(part, after)| matcher.trust.lose_part(job, &part, after));
        progress::set(until.map(|at| at as f64 / job.wall_ns as f64));
        stage.play(until.unwrap_or(i64::MAX), matcher);
    }
    summed_from
}
