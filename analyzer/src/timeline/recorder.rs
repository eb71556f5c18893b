//! Takes down what the replay finds, and makes a timeline's file of it.

use super::below::{self, Below};
use super::grid::Strip;
use super::item::{Item, Kind, LabelId, LaneId, Spot};
use super::tape::Writer;
use super::totals::{Totals, per_row};
use super::{Index, Label, Lane, LaneKind, Place, Rank};
use crate::Analysis;
use crate::causes::CAUSES;
use crate::job::{Job, ProcessId};
use crate::replay::Replayed;
use foldhash::HashMap;
use itertools::Itertools;
use std::ops::Range;
use tracecap_schemas::tables::Finding;
use tracecap_schemas::{Archive, Text};

/// The overview has so many cells for all ranks together, within these bounds for each.
const OVERVIEW_CELLS: usize = 1 << 20;
const OVERVIEW_COLUMNS: std::ops::RangeInclusive<usize> = 128..=4096;

pub struct Recorder {
    writer: Writer,
    whole: Range<i64>,
    columns: usize,
    per_row: usize,
    lanes: Vec<Lane>,
    /// For the lanes that may be a rank's own row: their overview, and how many calls they have.
    strips: Vec<Option<(Strip, u64)>>,
    totals: Totals,
    /// For each label: the longest wait that it caused, and the longest time that it held its own rank.
    worst: HashMap<LabelId, [(i64, Spot); 2]>,
    pub(super) labels: Vec<Label>,
}

impl Recorder {
    pub fn new(file: std::fs::File, job: &Job) -> Self {
        let (processes, (lanes, strips, totals, worst, labels)) = (job.processes.len(), Default::default());
        let columns =
            (OVERVIEW_CELLS / processes.max(1)).clamp(*OVERVIEW_COLUMNS.start(), *OVERVIEW_COLUMNS.end());
        Self {
            writer: Writer::new(file, processes),
            whole: 0..job.wall_ns,
            columns,
            per_row: per_row(processes),
            lanes,
            strips,
            totals,
            worst,
            labels,
        }
    }

    pub fn lanes(&self) -> usize {
        self.lanes.len()
    }

    /// Threads that make calls come first, so that their lanes have their own numbers.
    pub fn add_thread(&mut self, job: &Job, process: ProcessId, tid: i32, may_lead: bool) -> LaneId {
        let lane = self.add_lane(job.host_id(process), LaneKind::Thread { process, tid }, job.span(process));
        self.strips[lane as usize] = may_lead.then(|| (Strip::new(self.whole.clone(), self.columns), 0));
        lane
    }

    pub(super) fn add_lane(&mut self, host: usize, kind: LaneKind, life: Range<i64>) -> LaneId {
        self.lanes.push(Lane { host, kind, life, chunks: Vec::new(), overview: Vec::new() });
        self.strips.push(None);
        self.lanes.len() as LaneId - 1
    }

    /// What follows in a lane starts over in time.
    pub fn rewind(&mut self, lane: LaneId) {
        self.writer.close(lane);
    }

    #[inline]
    pub fn push(&mut self, lane: LaneId, item: Item) {
        self.writer.push(lane, &item);
        if let Some((strip, calls)) = &mut self.strips[lane as usize] {
            strip.add(&item, true);
            *calls += u64::from(matches!(item.kind, Kind::Call(_)));
        }
        let row =
            |lane: LaneId| (self.lanes[lane as usize].process().unwrap_or(0) as usize / self.per_row) as u16;
        self.totals.add(&item, &self.whole, |to| (row(lane), row(to)));
        if let Kind::Call(super::Call { cause: Some(label), .. }) | Kind::Hold { label: Some(label), .. } =
            item.kind
        {
            let worst =
                &mut self.worst.entry(label).or_default()[usize::from(!matches!(item.kind, Kind::Call(_)))];
            if item.stall_ns() > worst.0 {
                *worst = (item.stall_ns(), Spot { lane, at: item.start });
            }
        }
    }

    pub fn finish(
        mut self,
        archive: &Archive,
        job: &Job,
        replayed: &Replayed,
        analysis: &Analysis,
    ) -> std::io::Result<()> {
        let origins = replayed.verdict.origins.iter();
        self.labels = origins
            .map(|origin| Label {
                cause: Some(CAUSES[origin.cause].name.into()),
                process: Some(origin.process),
                detail: origin.detail.clone(),
            })
            .collect();
        let mut leads = vec![None; job.processes.len()];
        for (lane, (strip, id)) in self.lanes.iter().zip(self.strips.iter().zip(0..)) {
            if let Some(((_, calls), process)) = strip.as_ref().zip(lane.process()) {
                leads[process as usize] = leads[process as usize].max(Some((*calls, std::cmp::Reverse(id))));
            }
        }
        let rank = |(process, lead): (ProcessId, Option<(u64, std::cmp::Reverse<LaneId>)>)| {
            let lane = lead
                .map_or_else(|| self.add_thread(job, process, job[process].pid, true), |(_, lane)| lane.0);
            Rank { rank: job[process].rank, pid: job[process].pid, lane, is_member: job.is_member(process) }
        };
        let ranks = job.process_ids().zip(leads).map(rank).collect_vec();
        for rank in &ranks {
            let lane = &mut self.lanes[rank.lane as usize];
            if let Some((mut strip, _)) = self.strips[rank.lane as usize].take() {
                strip.fill(lane.life.clone());
                lane.overview = strip.pack();
            }
        }
        let worst =
            analysis.report.findings.iter().map(|finding| self.worst_of(finding, job, &ranks)).collect();
        below::add_lanes(&mut self, archive, job);
        for lane in 0..self.lanes.len() {
            self.lanes[lane].chunks = self.writer.chunks(lane as LaneId);
        }
        let sources: HashMap<Text, _> = job
            .transport
            .code
            .values()
            .filter_map(|code| Some((code.call_site().into(), code.file.clone().zip(code.line)?)))
            .collect();
        let place = |site: &crate::sites::Site| Place {
            function: site.name.clone(),
            label: site.label(),
            call_site: site.place.clone(),
            source: sources.get(&site.place).cloned(),
        };
        self.writer.finish(&Index {
            analysis: analysis.clone(),
            start_ns: job.start_ns,
            wall_ns: job.wall_ns,
            hosts: job.clock_hosts.clone(),
            places: replayed.sites.all.iter().map(place).collect(),
            functions: replayed.verdict.functions.iter().map(|(name, _)| name.clone()).collect(),
            below: Below::new(job),
            ranks,
            lanes: self.lanes,
            labels: self.labels,
            totals: self.totals,
            worst,
        })
    }

    /// Its longest wait, or else the longest that it held a rank, or else where it began.
    fn worst_of(&self, finding: &Finding, job: &Job, ranks: &[Rank]) -> Spot {
        let is_there = |process: ProcessId| {
            job[process]
                .rank
                .map_or(finding.ranks.is_empty(), |rank| finding.ranks.binary_search(&rank).is_ok())
        };
        let is_own = |label: &Label| {
            label.cause.as_ref() == Some(&finding.cause) && label.process.is_some_and(is_there)
        };
        let own = self.worst.iter().filter(|(label, _)| is_own(&self.labels[**label as usize]));
        let longest = |kind: usize| {
            own.clone()
                .map(|(_, worst)| worst[kind])
                .filter(|worst| worst.0 > 0)
                .max_by_key(|worst| (worst.0, worst.1.at))
        };
        let lane = job
            .process_ids()
            .find(|&process| is_there(process) && job.is_member(process))
            .map_or(0, |process| ranks[process as usize].lane);
        let wait = longest(0).filter(|wait| longest(1).is_none_or(|hold| hold.0 < 4 * wait.0));
        wait.or(longest(1)).map_or(Spot { lane, at: (finding.from_s * 1e9) as i64 + 1 }, |(_, spot)| spot)
    }
}
