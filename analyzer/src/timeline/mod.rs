//! A run as lanes in time, which every view draws on.
//!
//! One replay fills a [`recorder`] with [`item`]s: calls with their waits, and what held each thread. They go on a
//! [`tape`] that is kept in the archive, with an overview and the whole run's [`totals`]. A [`Timeline`] reads only the
//! chunks that a question needs, to make a [`grid`] or [`charts`], or to [`explore`].

mod below;
mod charts;
mod explore;
mod grid;
mod item;
mod recorder;
mod tape;
mod totals;

pub use charts::{Bar, Chart, Figure, Plot, Topic};
pub use grid::{Grid, Shade};
pub use item::{Activity, Call, Item, Kind, LabelId, LaneId, Spot};
pub(crate) use recorder::Recorder;

use crate::derived::Sinks;
use crate::job::{Job, ProcessId};
use crate::{Analysis, Scope, cache};
use anyhow::{Context, Result};
use grid::{Packed, Strip};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tape::Chunk;
use totals::{Totals, per_row};
use tracecap_schemas::{Archive, Text, files, ranges, scratch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LaneKind {
    Thread { process: ProcessId, tid: i32 },
    Transport { process: ProcessId },
    Cpu(i32),
}

#[derive(Serialize, Deserialize)]
pub struct Lane {
    /// An index into the hosts.
    pub host: usize,
    pub kind: LaneKind,
    pub life: Range<i64>,
    chunks: Vec<Chunk>,
    /// Of the whole run. Only a rank's own lane has one.
    overview: Vec<Packed>,
}

impl Lane {
    pub fn process(&self) -> Option<ProcessId> {
        if let LaneKind::Thread { process, .. } | LaneKind::Transport { process } = self.kind {
            Some(process)
        } else {
            None
        }
    }

    pub fn is_thread(&self) -> bool {
        matches!(self.kind, LaneKind::Thread { .. })
    }
}

/// A process, with the lane of its busiest caller.
#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub rank: Option<i32>,
    pub pid: i32,
    pub lane: LaneId,
    /// False for a helper beside the ranks.
    pub is_member: bool,
}

impl Rank {
    pub fn name(&self) -> String {
        self.rank
            .filter(|_| self.is_member)
            .map_or_else(|| format!("pid {}", self.pid), |rank| format!("rank {rank}"))
    }

    /// As `0-7`, or by the lowest and the highest where there are gaps.
    pub fn list<'a>(ranks: impl Iterator<Item = &'a Self>) -> String {
        let numbers = ranks.map(|rank| rank.rank.unwrap_or(rank.pid)).collect_vec();
        let (list, ends) = (ranges::format(numbers.iter().copied()), numbers.iter().minmax().into_option());
        ends.filter(|_| list.contains(',')).map_or(list, |(low, high)| format!("{low}..{high}"))
    }
}

/// A call site.
#[derive(Serialize, Deserialize)]
pub struct Place {
    pub function: Text,
    pub label: String,
    pub call_site: Text,
    source: Option<(Text, i32)>,
}

impl Place {
    /// None where this machine lacks the file.
    pub fn source_line(&self) -> Option<String> {
        let (path, line) =
            self.source.as_ref().filter(|(path, _)| std::path::Path::new(&**path).is_file())?;
        let text = BufReader::new(File::open(&**path).ok()?.take(16 << 20))
            .split(b'\n')
            .nth(usize::try_from(*line).ok()?.checked_sub(1)?)?
            .ok()?;
        Some(String::from_utf8_lossy(&text).trim().chars().take(200).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub cause: Option<Text>,
    pub process: Option<ProcessId>,
    pub detail: Option<Text>,
}

/// All but the items.
#[derive(Serialize, Deserialize)]
pub struct Index {
    pub analysis: Analysis,
    /// When the run began, on the clock of the tables.
    pub start_ns: i64,
    pub wall_ns: i64,
    pub hosts: Vec<Text>,
    /// By process.
    pub ranks: Vec<Rank>,
    pub lanes: Vec<Lane>,
    pub places: Vec<Place>,
    pub labels: Vec<Label>,
    pub functions: Vec<Text>,
    /// For each finding, where its worst stall is.
    pub worst: Vec<Spot>,
    below: below::Below,
    totals: Totals,
}

/// Lets one thread call off another's work.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub struct Timeline {
    index: Index,
    file: File,
    /// Where it is kept, so that it can be made again if a chunk is damaged.
    path: Option<PathBuf>,
    is_damaged: AtomicBool,
}

impl std::ops::Deref for Timeline {
    type Target = Index;

    fn deref(&self) -> &Index {
        &self.index
    }
}

impl Timeline {
    /// It is made once, and kept in the archive where that may be written to.
    pub fn of(archive: &Archive) -> Result<Self> {
        let name = cache::name("timeline");
        let open = |file: File, path| {
            let mut index: Index = tape::read_index(&file)?;
            index.analysis.rename(&archive.name);
            Some(Self { index, file, path, is_damaged: false.into() })
        };
        if let Some(timeline) =
            archive.cached(&name).and_then(|path| open(File::open(&path).ok()?, Some(path)))
        {
            return Ok(timeline);
        }
        let record = |file: &File| -> Result<()> {
            let job = Job::load(archive);
            let mut sinks =
                Sinks { recorder: Some(Recorder::new(file.try_clone()?, &job)), ..Sinks::default() };
            let (analysis, replayed) = Analysis::whole(archive, &job, &mut sinks);
            Ok(sinks
                .recorder
                .context("it was put there above")?
                .finish(archive, &job, &replayed, &analysis)?)
        };
        let keep = || {
            let file = files::unnamed_beside(&archive.cache_slot(&name)?).ok()?;
            scratch::remove_at_exit(file.path());
            record(file.as_file()).ok()?;
            match archive.cache_slot(&name) {
                Some(path) => open(file.persist(&path).ok()?, Some(path)),
                None => open(file.into_file(), None),
            }
        };
        keep().map(Ok).unwrap_or_else(|| {
            let file = tempfile::tempfile()?;
            record(&file).context("cannot write the timeline; set TMPDIR to a folder with room")?;
            open(file, None).context("the timeline does not read back")
        })
    }

    /// Whether some of what was read was damaged. The next reader makes it again.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    fn read(&self, chunk: &Chunk) -> Vec<Item> {
        let mut items = Vec::new();
        if chunk.read(&self.file, &mut items).is_none() && !self.is_damaged.swap(true, Relaxed) {
            self.path.iter().for_each(|path| drop(std::fs::remove_file(path)));
        }
        items
    }

    fn chunks(&self, lane: LaneId, span: &Range<i64>) -> impl Iterator<Item = &Chunk> + use<'_> {
        let span = span.clone();
        self.lanes[lane as usize]
            .chunks
            .iter()
            .filter(move |chunk| chunk.span.start < span.end && chunk.span.end >= span.start)
    }

    /// Those that touch a stretch. Calls and holds come in order.
    pub fn items(&self, lane: LaneId, span: Range<i64>) -> impl Iterator<Item = Item> {
        self.chunks(lane, &span)
            .flat_map(|chunk| self.read(chunk))
            .filter(move |item| item.start < span.end && item.end >= span.start)
    }

    /// Whether the overview is fine enough for so many columns.
    fn has_overview(&self, lane: LaneId, span: &Range<i64>, columns: usize) -> bool {
        self.lanes[lane as usize].overview.len() as f64 * (span.end - span.start) as f64
            >= 2.0 * columns as f64 * self.wall_ns as f64
    }

    /// Each row folds some lanes. Without `exact`, it reads no chunk, and may be coarse. None where it was cancelled.
    pub fn grid(
        &self,
        rows: &[Vec<LaneId>],
        span: &Range<i64>,
        columns: usize,
        exact: Option<&Cancel>,
    ) -> Option<Grid> {
        let strip = |&id: &LaneId| {
            let (lane, mut strip) = (&self.lanes[id as usize], Strip::new(span.clone(), columns));
            match exact.filter(|_| !self.has_overview(id, span, columns)) {
                None => strip.resample(self.wall_ns, &lane.overview),
                Some(cancel) => {
                    for chunk in self.chunks(id, span) {
                        (!cancel.is_set())
                            .then(|| self.read(chunk))?
                            .iter()
                            .for_each(|item| strip.add(item, lane.is_thread()));
                    }
                    strip.fill(lane.life.clone());
                }
            }
            Some(strip)
        };
        let strips = match exact {
            Some(_) => {
                rows.par_iter().map(|lanes| lanes.par_iter().map(strip).collect()).collect::<Option<Vec<_>>>()
            }
            None => rows.iter().map(|lanes| lanes.iter().map(strip).collect()).collect(),
        };
        Some(Grid::fold(&strips?, columns))
    }

    /// For a lane of CPU or transport items: whose most of each column is. A task that took a CPU counts fivefold.
    pub fn owners(
        &self,
        lane: LaneId,
        span: &Range<i64>,
        columns: usize,
    ) -> Vec<Option<(LabelId, Activity)>> {
        let mut shares = vec![foldhash::HashMap::<_, (f64, Activity)>::default(); columns];
        let place = |at: i64| {
            (at.clamp(span.start, span.end) - span.start) as f64 / (span.end - span.start) as f64
                * columns as f64
        };
        for item in self.items(lane, span.clone()) {
            let Kind::Hold { activity, label: Some(label), .. } = item.kind else { continue };
            let (from, to) = (place(item.start), place(item.end));
            for (share, column) in shares
                .iter_mut()
                .zip(0..)
                .skip(from as usize)
                .take_while(|(_, column)| f64::from(*column) < to)
            {
                let part = to.min(f64::from(column) + 1.0) - from.max(column.into());
                share.entry(label).or_insert((0.0, activity)).0 +=
                    part * if activity.is_trouble() { 5.0 } else { 1.0 };
            }
        }
        let most = |shares: foldhash::HashMap<LabelId, (f64, Activity)>| {
            shares.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0).then(a.0.cmp(&b.0)))
        };
        shares
            .into_iter()
            .map(|shares| most(shares).map(|(label, (_, activity))| (label, activity)))
            .collect()
    }

    /// Divides lanes into at most so many rows, keeping hosts whole where there are more hosts than rows.
    pub fn fold(&self, lanes: &[LaneId], rows: usize) -> Vec<Vec<LaneId>> {
        let (hosts, rows) = (
            lanes.chunk_by(|&a, &b| self.lanes[a as usize].host == self.lanes[b as usize].host).collect_vec(),
            rows.max(1),
        );
        if hosts.len() >= rows {
            return hosts.chunks(hosts.len().div_ceil(rows)).map(<[_]>::concat).collect();
        }
        let fits = |size: &usize| hosts.iter().map(|host| host.len().div_ceil(*size)).sum::<usize>() <= rows;
        let size = (lanes.len().div_ceil(rows).max(1)..).find(fits).unwrap_or(1);
        hosts.iter().flat_map(|host| host.chunks(size)).map(Into::into).collect()
    }

    /// As `rank 3`, or `0-63` for several.
    pub fn row_name(&self, lanes: &[LaneId]) -> String {
        match lanes {
            [only] => self.lane_name(*only, false),
            _ => Rank::list(lanes.iter().filter_map(|&lane| self.rank_of(lane))),
        }
    }

    fn totals(&self, span: &Range<i64>, cancel: &Cancel) -> Option<Totals> {
        if span.start <= 0 && span.end >= self.wall_ns {
            return Some(self.index.totals.clone());
        }
        let row = |lane: LaneId| {
            (self.lanes[lane as usize].process().unwrap_or(0) as usize / per_row(self.ranks.len())) as u16
        };
        let threads = (0..self.lanes.len() as LaneId).filter(|&lane| self.lanes[lane as usize].is_thread());
        let chunks =
            threads.flat_map(|lane| self.chunks(lane, span).map(move |chunk| (lane, chunk))).collect_vec();
        let add = |mut totals: Totals, (lane, chunk): (LaneId, &Chunk)| {
            (!cancel.is_set())
                .then(|| self.read(chunk))?
                .iter()
                .for_each(|item| totals.add(item, span, |to| (row(lane), row(to))));
            Some(totals)
        };
        chunks
            .into_par_iter()
            .try_fold(Totals::default, add)
            .try_reduce(Totals::default, |a, b| Some(a.merged(b)))
    }

    /// The ranks' own lanes, by host.
    pub fn leads(&self) -> Vec<LaneId> {
        let members = self.ranks.iter().filter(|rank| rank.is_member).map(|rank| rank.lane).collect_vec();
        let first_places: foldhash::HashMap<_, _> = members
            .iter()
            .enumerate()
            .rev()
            .map(|(place, &lane)| (self.lanes[lane as usize].host, place))
            .collect();
        members.into_iter().sorted_by_key(|&lane| first_places[&self.lanes[lane as usize].host]).collect()
    }

    /// The ranks' own lanes and the stretch that a scope leaves.
    pub fn within(&self, scope: &Scope) -> Result<(Vec<LaneId>, Range<i64>)> {
        let leads = self.leads();
        let rank = |lane: &LaneId| self.rank_of(*lane).and_then(|rank| rank.rank);
        let span = scope.span(self.wall_ns, leads.iter().map(rank))?;
        Ok((leads.iter().copied().filter(|lane| scope.has(rank(lane))).collect(), span))
    }

    pub fn rank_of(&self, lane: LaneId) -> Option<&Rank> {
        self.lanes[lane as usize].process().map(|process| &self.ranks[process as usize])
    }

    pub fn lane_of_rank(&self, rank: i32) -> Option<LaneId> {
        self.ranks.iter().rfind(|own| own.rank == Some(rank) && own.is_member).map(|own| own.lane)
    }

    /// `in_full` adds what it belongs to.
    pub fn lane_name(&self, id: LaneId, in_full: bool) -> String {
        let lane = &self.lanes[id as usize];
        let owner = self.rank_of(id).map_or(self.hosts[lane.host].to_string(), Rank::name);
        let own = match lane.kind {
            _ if self.rank_of(id).is_some_and(|rank| rank.lane == id) => return owner,
            LaneKind::Thread { tid, .. } => format!("thread {tid}"),
            LaneKind::Transport { .. } => "transport".into(),
            LaneKind::Cpu(cpu) => format!("CPU {cpu}"),
        };
        if in_full { format!("{own} of {owner}") } else { own }
    }

    /// As `cpu-contention (indexer) on rank 1`.
    pub fn label(&self, id: LabelId) -> String {
        let Label { cause, process, detail } = &self.labels[id as usize];
        let place =
            process.map(|process| format!(" on {}", self.ranks[process as usize].name())).unwrap_or_default();
        match (cause, detail) {
            (Some(cause), Some(detail)) => format!("{cause} ({detail}){place}"),
            (cause, detail) => {
                format!("{}{place}", cause.as_ref().or(detail.as_ref()).map_or("", |text| text))
            }
        }
    }
}
