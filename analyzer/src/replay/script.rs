//! Turns windows of calls into each thread's queue of steps.

use super::remains::Trail;
use super::requests::{Lowering, Requests};
use super::step::{Phase, Step, ThreadId, Ticket};
use crate::blame::Blame;
use crate::job::{Groups, Job, ProcessId};
use crate::scope::Focus;
use crate::sites::{SiteId, Sites};
use crate::words::size_index;
use slab::Slab;
use std::collections::VecDeque;
use tracecap_schemas::calls::{Call, Outcome, Window};
use tracecap_wire::{Action, Form, Function};

/// Polls that are no further apart than this, not counting time off the CPU, are one wait.
const POLL_GAP_NS: i64 = 5_000;

#[derive(Default)]
pub struct Queue {
    pub steps: VecDeque<Step>,
    /// Polls that found nothing, held back in case the next call ends their wait.
    polling: Option<Step>,
    end: i64,
    pub trail: Trail,
}

pub struct Script<'a> {
    job: &'a Job,
    groups: &'a Groups,
    focus: &'a Focus,
    pub requests: Vec<Requests>,
    pub queues: Vec<Queue>,
    pub tickets: Slab<Ticket>,
    pub sites: Sites,
    /// Threads whose queue was empty and is no longer.
    pub woken: Vec<ThreadId>,
    /// All calls, and those of processes that have no row.
    pub calls: i64,
    pub strays: i64,
    /// Each process whose calls were only summed from some time on, with that time.
    pub summed: Vec<(ProcessId, i64)>,
}

/// Whether a run of polls can be the start of this call's wait.
fn ends_polling(function: Function) -> bool {
    function.polls()
        || matches!(function.action(), Action::Complete(_) | Action::Probe | Action::MatchedProbe)
        || function.action() == Action::Recv && function.form() == Form::Blocking
}

impl<'a> Script<'a> {
    pub fn new(job: &'a Job, groups: &'a Groups, focus: &'a Focus) -> Self {
        let requests = job.processes.iter().map(|_| Requests::default()).collect();
        let (queues, tickets, woken) = Default::default();
        Self {
            job,
            groups,
            focus,
            requests,
            queues,
            tickets,
            sites: Sites::new(),
            woken,
            calls: 0,
            strays: 0,
            summed: Vec::new(),
        }
    }

    pub fn add(&mut self, window: &Window, blame: &mut Blame) {
        let (functions, places): (Vec<_>, Vec<_>) =
            (window.functions().collect(), window.call_sites().collect());
        // A place nearly always calls one function.
        let mut known: Vec<Option<(usize, SiteId)>> = vec![None; places.len()];
        let mut rows: Vec<usize> = (0..window.rows()).collect();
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
            let mut current = None;
            for &row in &*rows {
                let (mut call, tid) = (window.call(row), window.thread(row).1);
                let thread = match current {
                    Some((known_tid, thread)) if known_tid == tid => thread,
                    _ => current.insert((tid, self.thread(process, tid, blame))).1,
                };
                let site = match known[call.call_site] {
                    Some((function, site)) if function == call.function => site,
                    _ => {
                        let site = self.sites.id(functions[call.function], places[call.call_site]);
                        known[call.call_site].insert((call.function, site)).1
                    }
                };
                match call.outcome {
                    Outcome::Summed => {
                        self.add_summed(process, thread, site, &call, blame);
                        continue;
                    }
                    Outcome::Unfinished if self.sites[site].function.is_some_and(Function::polls) => {
                        call.outcome = Outcome::Empty
                    }
                    _ => {}
                }
                let step = self.step(process, site, &call, window, row);
                self.push(thread, step, &call, blame);
            }
        }
    }

    fn thread(&mut self, process: ProcessId, tid: i32, blame: &mut Blame) -> ThreadId {
        let thread = blame.thread(process, tid);
        if self.queues.len() <= thread as usize {
            self.queues.push(Queue {
                end: i64::MIN,
                trail: Trail { process, tid, ..Trail::default() },
                ..Queue::default()
            });
        }
        thread
    }

    #[cold]
    fn add_summed(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        site: SiteId,
        call: &Call,
        blame: &mut Blame,
    ) {
        self.summed.push((process, self.job.time(process, call.start_ns)));
        self.requests[process as usize].forget(&mut self.tickets);
        // When they were made is no longer known.
        if self.focus.has(process) && self.focus.length() >= self.job.wall_ns as f64 {
            let (totals, ns) =
                (&mut self.sites.all[site as usize], call.end_ns.saturating_sub(call.start_ns) as f64);
            (totals.calls, totals.time_ns) = (totals.calls + i64::from(call.calls), totals.time_ns + ns);
            self.calls += i64::from(call.calls);
            blame.add_summed(thread, ns);
        }
    }

    #[inline]
    fn step(&mut self, process: ProcessId, site: SiteId, call: &Call, window: &Window, row: usize) -> Step {
        let (start, end) = (self.job.time(process, call.start_ns), self.job.time(process, call.end_ns));
        let totals = &mut self.sites.all[site as usize];
        if self.focus.has(process) && (!self.focus.is_narrowed || self.focus.span.contains(&start)) {
            totals.calls += i64::from(call.calls);
            self.calls += i64::from(call.calls);
        }
        if self.focus.has(process) {
            let ns = self.focus.overlap(start, end);
            totals.time_ns += ns;
            call.bytes.into_iter().for_each(|bytes| totals.by_size[size_index(bytes)] += ns);
        }
        if call.outcome == Outcome::Done {
            totals.largest_done = totals.largest_done.max(call.bytes);
        }
        let mut ops = Default::default();
        if let Some((function, rank)) = totals.function.zip(self.job[process].rank) {
            let (requests, tickets) = (&mut self.requests[process as usize], &mut self.tickets);
            let mut lowering = Lowering { requests, tickets, groups: self.groups, process, rank, site, ops };
            lowering.lower(function, call, window.parts(row));
            ops = lowering.ops;
        }
        let phase = match totals.function.map(Function::action) {
            _ if call.outcome == Outcome::Unfinished => Phase::Unfinished,
            Some(Action::Init) => Phase::Init,
            Some(Action::Finalize) => Phase::Finalize,
            _ => Phase::Running,
        };
        Step {
            start,
            end,
            site,
            phase,
            polled: call.outcome == Outcome::Empty,
            bytes: call.bytes.unwrap_or(0).max(0),
            peer: call.peer,
            tag: call.tag,
            ops,
        }
    }

    #[inline]
    fn push(&mut self, thread: ThreadId, mut step: Step, call: &Call, blame: &Blame) {
        let queue = &mut self.queues[thread as usize];
        let was_empty = queue.steps.is_empty();
        step.start = step.start.max(queue.end);
        step.end = step.end.max(step.start);
        queue.end = step.end;
        let worked_ns = queue.polling.as_ref().map_or(0, |polls| {
            let gap = step.start - polls.end;
            // Going to sleep and waking take time of their own.
            let is_idle =
                gap <= POLL_GAP_NS || gap - blame.off_cpu_ns(thread, polls.end..step.start) <= gap / 4;
            if is_idle { 0 } else { gap }
        });
        queue.trail.add(&step, call, worked_ns);
        if let Some(polls) = queue.polling.take() {
            if worked_ns == 0 && self.sites[step.site].function.is_some_and(ends_polling) {
                (step.start, step.polled) = (polls.start, true);
            } else {
                queue.steps.push_back(polls);
            }
        }
        if call.outcome == Outcome::Empty {
            queue.polling = Some(step);
        } else {
            queue.steps.push_back(step);
        }
        if was_empty && !queue.steps.is_empty() {
            self.woken.push(thread);
        }
    }

    /// No more calls will come.
    pub fn close(&mut self) {
        for (queue, thread) in self.queues.iter_mut().zip(0..) {
            if let Some(polls) = queue.polling.take() {
                self.woken.extend(queue.steps.is_empty().then_some(thread));
                queue.steps.push_back(polls);
            }
        }
    }
}
