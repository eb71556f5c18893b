//! Turns windows of calls into batches of steps for the replay.

use super::feed::{Fed, Feed};
use super::polling::{Approach, Poller};
use super::remains::Trail;
use super::requests::{Lowering, Requests};
use super::step::{Amendment, Lines, Phase, Step, ThreadId};
use super::tickets::Tickets;
use crate::blame::Spells;
use crate::job::{GroupId, Groups, Job, ProcessId};
use crate::scope::Focus;
use crate::sites::{Site, SiteId, Sites};
use foldhash::HashMap;
use itertools::Itertools;
use std::sync::mpsc::SyncSender;
use tracecap_schemas::calls::{Call, Outcome, Window};
use tracecap_wire::{Action, Pattern};

/// What one window has added.
#[derive(Default)]
pub struct Batch {
    /// Those that are new, by process and thread id.
    pub threads: Vec<(ProcessId, i32)>,
    pub sites: Vec<Site>,
    pub lines: Vec<(ThreadId, Lines)>,
    pub amendments: Vec<Amendment>,
    pub summed: Vec<Summed>,
    /// An agent whose calls are missing after some time.
    pub hole: Option<(String, i64)>,
    /// How far the replay may go before it needs the next batch. None in the last.
    pub until: Option<i64>,
}

/// Calls that have no rows of their own, for lack of room.
pub struct Summed {
    pub process: ProcessId,
    pub thread: ThreadId,
    pub from: i64,
    /// Their time in the focus.
    pub ns: f64,
}

/// One thread's part.
pub struct Track {
    lines: Lines,
    earlier_openings: u64,
    poller: Poller,
    end: i64,
    pub trail: Trail,
}

pub struct Script<'a> {
    job: &'a Job,
    groups: &'a Groups,
    focus: &'a Focus,
    /// Those of threads that have made no call yet.
    spells: HashMap<(ProcessId, i32), Spells>,
    thread_ids: HashMap<(ProcessId, i32), ThreadId>,
    threads_of_host: Vec<Vec<ThreadId>>,
    last_group: (Option<i64>, Option<GroupId>),
    tickets: Tickets,
    batch: Batch,
    pub requests: Vec<Requests>,
    pub tracks: Vec<Track>,
    pub sites: Sites,
    /// Calls of processes that have no row.
    pub strays: i64,
}

impl Track {
    fn take_lines(&mut self) -> Option<Lines> {
        self.earlier_openings += self.lines.openings.len() as u64;
        (!self.lines.steps.is_empty()).then(|| std::mem::take(&mut self.lines))
    }
}

impl<'a> Script<'a> {
    pub fn new(
        job: &'a Job,
        groups: &'a Groups,
        focus: &'a Focus,
        spells: HashMap<(ProcessId, i32), Spells>,
    ) -> Self {
        Self {
            job,
            groups,
            focus,
            spells,
            thread_ids: HashMap::default(),
            threads_of_host: vec![Vec::new(); job.clock_hosts.len()],
            last_group: (None, None),
            tickets: Tickets::default(),
            batch: Batch::default(),
            requests: job.processes.iter().map(|_| Requests::default()).collect(),
            tracks: Vec::new(),
            sites: Sites::new(),
            strays: 0,
        }
    }

    pub fn write(mut self, mut feed: Feed, batches: SyncSender<Batch>) -> Self {
        loop {
            let known_sites = self.sites.all.len();
            feed.next(|fed, soonest| match fed {
                Fed::Window(window) => self.add(&window, soonest),
                Fed::Hole { part, after } => self.batch.hole.insert((part, after)).1,
            });
            let until = feed.due();
            if until.is_none() {
                self.close();
            }
            let (sites, amendments) =
                (self.sites.all[known_sites..].into(), std::mem::take(&mut self.tickets.amendments));
            let batch = Batch { sites, amendments, until, ..std::mem::take(&mut self.batch) };
            if batches.send(batch).is_err() || until.is_none() {
                return self;
            }
        }
    }

    /// Returns when the replay needs the next window of that host, or a time no later than `soonest`.
    fn add(&mut self, window: &Window, soonest: i64) -> i64 {
        let (functions, places): (Vec<_>, Vec<_>) =
            (window.functions().collect(), window.call_sites().collect());
        // A place nearly always calls one function.
        let mut known: Vec<Option<(usize, SiteId)>> = vec![None; places.len()];
        let (mut rows, mut threads): (Vec<usize>, _) = ((0..window.rows()).collect(), Vec::new());
        for rows in rows.chunk_by_mut(|&a, &b| window.thread(a).0 == window.thread(b).0) {
            let (first, last) = (window.thread(rows[0]), window.thread(rows[rows.len() - 1]));
            let Some(process) = self.job.id(first.0) else {
                self.strays += rows.len() as i64;
                continue;
            };
            // One thread may finish another's request.
            if first != last {
                rows.sort_by_key(|&row| window.end_ns(row));
            }
            for rows in rows.chunk_by(|&a, &b| window.thread(a).1 == window.thread(b).1) {
                let thread = self.thread(process, window.thread(rows[0]).1);
                let Lines { steps, openings, ops } = &mut self.tracks[thread as usize].lines;
                threads.extend(steps.is_empty().then_some(thread));
                steps.reserve(rows.len());
                openings.reserve(rows.len());
                ops.reserve(rows.len());
                for &row in rows {
                    let mut call = window.call(row);
                    let site = match known[call.call_site] {
                        Some((function, site)) if function == call.function => site,
                        _ => {
                            let site = self.sites.id(functions[call.function], places[call.call_site]);
                            known[call.call_site].insert((call.function, site)).1
                        }
                    };
                    match call.outcome {
                        Outcome::Summed => self.add_summed(process, thread, site, &call),
                        _ => self.add_call(process, thread, site, &mut call, window, row),
                    }
                }
            }
        }
        let lines =
            threads.iter().filter_map(|&thread| Some((thread, self.tracks[thread as usize].take_lines()?)));
        self.batch.lines.extend(lines);
        let host =
            threads.first().map(|&thread| self.job.host_id(self.tracks[thread as usize].trail.process));
        host.map_or(soonest, |host| self.known_until(host, soonest))
    }

    /// Where the first of a host's threads runs out of steps, or opens a ticket that a later call may amend.
    fn known_until(&self, host: usize, soonest: i64) -> i64 {
        let times = self.threads_of_host[host].iter().flat_map(|&thread| {
            let track = &self.tracks[thread as usize];
            let open = self.requests[track.trail.process as usize].open();
            let opened = open.map(|id| self.tickets.issued[id as usize].at);
            [track.poller.held.map_or(track.end, |polls| polls.start)].into_iter().chain(opened)
        });
        times.take_while_inclusive(|&time| time > soonest).min().unwrap_or(soonest)
    }

    fn thread(&mut self, process: ProcessId, tid: i32) -> ThreadId {
        *self.thread_ids.entry((process, tid)).or_insert_with(|| {
            let thread = self.tracks.len() as ThreadId;
            self.tracks.push(Track {
                lines: Lines::default(),
                earlier_openings: 0,
                poller: Poller::new(self.spells.remove(&(process, tid)).unwrap_or_default()),
                end: i64::MIN,
                trail: Trail { process, tid, ..Trail::default() },
            });
            self.threads_of_host[self.job.host_id(process)].push(thread);
            self.batch.threads.push((process, tid));
            thread
        })
    }

    #[cold]
    fn add_summed(&mut self, process: ProcessId, thread: ThreadId, site: SiteId, call: &Call) {
        self.requests[process as usize].forget(&mut self.tickets);
        let mut summed = Summed { process, thread, from: self.job.time(process, call.start_ns), ns: 0.0 };
        // When they were made is no longer known.
        if self.focus.has(process) && self.focus.length() >= self.job.wall_ns as f64 {
            summed.ns = call.end_ns.saturating_sub(call.start_ns) as f64;
            let totals = &mut self.sites.all[site as usize];
            (totals.calls, totals.time_ns) =
                (totals.calls + i64::from(call.calls), totals.time_ns + summed.ns);
        }
        self.batch.summed.push(summed);
    }

    #[inline]
    fn add_call(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        site: SiteId,
        call: &mut Call,
        window: &Window,
        row: usize,
    ) {
        let (totals, track) = (&mut self.sites.all[site as usize], &mut self.tracks[thread as usize]);
        if call.outcome == Outcome::Unfinished && totals.polls {
            call.outcome = Outcome::Empty;
        }
        let (start, end) = (self.job.time(process, call.start_ns), self.job.time(process, call.end_ns));
        totals.count(call, start..end, Some(self.focus).filter(|focus| focus.has(process)));
        let start = start.max(track.end);
        track.end = end.max(start);
        let Approach { polled_from, worked_ns, in_passing } =
            track.poller.approach((site, totals), call.outcome, start, &mut track.lines.steps);

        let (openings, ops) = (track.lines.openings.len(), track.lines.ops.len());
        if let Some((kind, rank)) = totals.kind.zip(self.job[process].rank) {
            if call.communicator.is_some() && call.communicator != self.last_group.0 {
                self.last_group = (call.communicator, call.communicator.and_then(|id| self.groups.id(id)));
            }
            let mut lowering = Lowering {
                requests: &mut self.requests[process as usize],
                tickets: &mut self.tickets,
                groups: self.groups,
                lines: &mut track.lines,
                thread,
                earlier_openings: track.earlier_openings,
                rank,
                site,
                span: polled_from.unwrap_or(start)..track.end,
            };
            lowering.lower(kind, call.communicator.and(self.last_group.1), call, window.parts(row));
        }
        let step = Step {
            start,
            end: track.end,
            site,
            phase: match totals.kind {
                _ if call.outcome == Outcome::Unfinished => Phase::Unfinished,
                Some((Action::Init, _)) => Phase::Init,
                Some((Action::Finalize, _)) => Phase::Finalize,
                _ => Phase::Running,
            },
            polled: call.outcome == Outcome::Empty || polled_from.is_some(),
            in_passing,
            bytes: call.bytes.unwrap_or(0).max(0),
            peer: call.peer.into(),
            tag: call.tag.into(),
            openings: (track.lines.openings.len() - openings) as u32,
            ops: (track.lines.ops.len() - ops) as u32,
            has_leeway: matches!(
                totals.kind,
                Some((
                    Action::Send
                        | Action::SyncSend
                        | Action::Recv
                        | Action::SendRecv
                        | Action::Complete(_)
                        | Action::Collective(Pattern::All, _),
                    _
                ))
            ),
        };
        track.trail.add(&step, &track.lines.ops[ops..], call, worked_ns);
        let step = Step { start: polled_from.unwrap_or(start), ..step };
        match call.outcome {
            Outcome::Empty => track.poller.hold(step, start),
            _ => track.lines.steps.push(step),
        }
    }

    /// No more calls will come.
    fn close(&mut self) {
        for (track, thread) in self.tracks.iter_mut().zip(0..) {
            track.lines.steps.extend(track.poller.held.take());
            self.batch.lines.extend(track.take_lines().map(|lines| (thread, lines)));
        }
    }
}
