//! Hands a timeline's recorder each thread's calls, and what held it.

use super::activity::Activity;
use super::spell::Spell;
use super::{Blame, Needs};
use crate::causes::CAUSES;
use crate::replay::{Phase, Step, ThreadId};
use crate::timeline::{self, Call, Item, Kind, LaneId, Recorder};
use itertools::Itertools;
use std::ops::Range;

impl Blame<'_> {
    /// Gives each calling thread so far its lane.
    pub fn add_lanes(&self, recorder: &mut Recorder) {
        for thread in &self.threads[recorder.lanes()..] {
            recorder.add_thread(self.job, thread.process, thread.tid, true);
        }
    }

    /// Follows `leave`.
    pub(super) fn draw(&mut self, id: ThreadId, step: &Step, needs: &Needs, recorder: &mut Recorder) {
        let thread = &mut self.threads[id as usize];
        let (waited, gap) = (
            std::mem::take(&mut thread.waited_in_step),
            std::mem::replace(&mut thread.drawn_until, step.end)..step.start,
        );
        let is_unfinished = step.phase == Phase::Unfinished;
        let wait_ns =
            if is_unfinished { step.end - step.start } else { waited.total_ns.min(step.end - step.start) };
        let last = [needs.required, needs.suspected]
            .into_iter()
            .flatten()
            .map(|need| (need.position.at, need.position.thread))
            .max();
        let call = Call {
            site: step.site,
            wait_ns,
            peer: step.peer.get(),
            tag: step.tag.get(),
            bytes: if step.bytes > 0 { step.bytes } else { needs.bytes },
            partner: waited
                .longest
                .map(|wait| (wait.came, wait.partner))
                .or(last)
                .map(|(at, lane)| (lane, at - step.start)),
            cause: waited.longest.map(|wait| wait.origin),
            is_unfinished,
        };
        let activity = &self.threads[id as usize].activity;
        self.draw_holds(activity, id, gap, false, recorder);
        recorder.push(id, Item { start: step.start, end: step.end, kind: Kind::Call(call) });
        self.draw_holds(activity, id, step.start + wait_ns..step.end, true, recorder);
    }

    #[inline]
    fn draw_holds(
        &self,
        activity: &Activity,
        lane: LaneId,
        span: Range<i64>,
        in_call: bool,
        recorder: &mut Recorder,
    ) {
        let is_drawn = |spell: &Spell| if in_call { spell.origin.is_some() } else { !spell.only_in_calls };
        for spell in activity.spells.within(span).filter(is_drawn) {
            let activity = spell
                .origin
                .map_or(timeline::Activity::Blocked, |origin| CAUSES[self.origins[origin].cause].drawn_as);
            recorder.push(
                lane,
                Item {
                    start: spell.from,
                    end: spell.to,
                    kind: Kind::Hold { activity, label: spell.origin, in_call },
                },
            );
        }
    }

    /// Adds what follows each thread's last call, the threads that made none, and the samples.
    pub fn draw_rest(&self, recorder: &mut Recorder) {
        let mut has_caller = vec![false; self.job.processes.len()];
        self.threads.iter().for_each(|thread| has_caller[thread.process as usize] = true);
        let others = self.activities.threads.iter().sorted_by_key(|(key, _)| **key).map(
            |(&(process, tid), activity)| {
                (
                    recorder.add_thread(
                        self.job,
                        process,
                        tid,
                        !has_caller[process as usize] && tid == self.job[process].pid,
                    ),
                    i64::MIN,
                    activity,
                )
            },
        );
        let callers =
            self.threads.iter().zip(0..).map(|(thread, lane)| (lane, thread.drawn_until, &thread.activity));
        for (lane, from, activity) in callers.chain(others).collect_vec() {
            self.draw_holds(activity, lane, from..i64::MAX, false, recorder);
            recorder.rewind(lane);
            for (sample, function) in
                activity.samples.iter().filter_map(|sample| Some((sample, sample.function?)))
            {
                recorder.push(
                    lane,
                    Item {
                        start: sample.at - i64::from(sample.period_ns),
                        end: sample.at,
                        kind: Kind::Sample(function),
                    },
                );
            }
            recorder.rewind(lane);
        }
    }
}
