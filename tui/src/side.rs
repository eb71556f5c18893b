//! One run, and what is chosen in it.

use crate::Rows;
use crate::later::Later;
use crate::panes::Pane;
use anyhow::Result;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};
use tracecap_analyzer::timeline::{Activity, Chart, Grid, LabelId, LaneId, LaneKind, Spot, Timeline, Topic};
use tracecap_schemas::Archive;

const FIRST_QUERY: &str = "SELECT rank, start_ns, duration_ns, function, cause, blamed_rank FROM stalls WHERE start_ns BETWEEN :from AND :to ORDER BY duration_ns DESC";

#[derive(Clone, PartialEq)]
pub enum Row {
    Host(usize),
    /// One, or several folded.
    Lanes(Vec<LaneId>),
}

/// Where `b` returns to.
pub struct Bookmark {
    pub pane: Pane,
    pub span: Range<i64>,
    pub spot: Spot,
    pub is_folded: bool,
}

/// The lanes of each row, the stretch and the columns.
pub type Viewport = (Vec<Vec<LaneId>>, Range<i64>, usize);
pub type Owners = Vec<Option<(LabelId, Activity)>>;

/// What is being worked out.
#[derive(Default)]
pub struct Work {
    pub grid: Later<Viewport, (Grid, Vec<Owners>)>,
    pub details: Later<Spot, Vec<String>>,
    pub charts: Later<(Topic, Range<i64>, usize), Vec<Chart>>,
    pub found: Later<(String, Spot), Option<Spot>>,
}

#[derive(Default)]
pub struct Choices {
    pub finding: usize,
    pub spot: Spot,
    /// The host whose own row is chosen, instead of the spot's lane.
    pub host: Option<usize>,
    pub open_hosts: BTreeSet<usize>,
    pub open_ranks: BTreeSet<u32>,
    pub is_unfolded: bool,
    /// The first row on the screen in the timeline, and in any other pane.
    pub top: usize,
    pub scroll: usize,
    pub result_row: usize,
    pub result_column: usize,
    pub back: Vec<Bookmark>,
    pub search: Option<(String, Spot)>,
}

pub struct Side {
    pub path: PathBuf,
    loaded: Receiver<Result<Timeline>>,
    pub timeline: Option<Arc<Timeline>>,
    pub choices: Choices,
    pub work: Work,
    pub query: String,
    pub result: Later<String, Result<Rows, String>>,
    /// The timeline's rows, as last drawn.
    pub rows: Vec<Row>,
}

impl Side {
    /// Starts to read it, and goes on doing so for as long as the job runs.
    pub fn open(path: PathBuf) -> Self {
        let ((send, loaded), own) = (sync_channel(0), path.clone());
        std::thread::spawn(move || {
            loop {
                let (start, archive) = (Instant::now(), Archive::open(&own));
                let is_live = archive.as_ref().is_ok_and(|archive| archive.live);
                if send.send(archive.and_then(|archive| Timeline::of(&archive))).is_err() || !is_live {
                    return;
                }
                // A login node is shared.
                std::thread::sleep(Duration::from_secs(1).max(3 * start.elapsed()));
            }
        });
        let (timeline, choices, work, result, rows) = Default::default();
        Self { path, loaded, timeline, choices, work, query: FIRST_QUERY.into(), result, rows }
    }

    /// Takes a new timeline, if one has come within `patience`.
    pub fn receive(&mut self, patience: Duration) -> Result<()> {
        let Ok(new) = self.loaded.recv_timeout(patience) else { return Ok(()) };
        let new = Arc::new(new?);
        let (old, choices) = (self.timeline.replace(new.clone()), &mut self.choices);
        // Lanes are numbered anew each time.
        let renumber = |spot: &mut Spot| {
            let lane = old.as_ref().and_then(|old| old.lanes.get(spot.lane as usize));
            let same = lane.and_then(|lane| {
                new.lanes.iter().position(|other| (other.host, other.kind) == (lane.host, lane.kind))
            });
            spot.lane = same.map(|lane| lane as LaneId).or(new.leads().first().copied()).unwrap_or(0);
        };
        choices
            .back
            .iter_mut()
            .map(|bookmark| &mut bookmark.spot)
            .chain([&mut choices.spot])
            .for_each(renumber);
        choices.finding = choices.finding.min(new.analysis.report.findings.len().saturating_sub(1));
        (choices.search, self.work, self.rows) = (None, Work::default(), Vec::new());
        Ok(())
    }

    /// All the timeline's rows, for a screen with room for so many.
    pub fn lay_out(&mut self, timeline: &Timeline, room: usize) {
        let (leads, choices) = (timeline.leads(), &self.choices);
        let hosts: Vec<_> = leads
            .chunk_by(|&a, &b| timeline.lanes[a as usize].host == timeline.lanes[b as usize].host)
            .collect();
        if !choices.is_unfolded && leads.len() + hosts.len() > room {
            self.rows = timeline.fold(&leads, room).into_iter().map(Row::Lanes).collect();
            return;
        }
        let below = |is_own: &dyn Fn(usize, LaneKind, LaneId) -> bool| {
            let own = timeline.lanes.iter().zip(0..).filter(|(lane, id)| is_own(lane.host, lane.kind, *id));
            own.map(|(_, id)| Row::Lanes(vec![id])).collect::<Vec<_>>()
        };
        self.rows.clear();
        for leads in hosts {
            let host = timeline.lanes[leads[0] as usize].host;
            self.rows.push(Row::Host(host));
            if choices.open_hosts.contains(&host) {
                let is_helper =
                    |id| timeline.rank_of(id).is_some_and(|rank| !rank.is_member && rank.lane == id);
                self.rows.extend(below(&|own, kind, id| {
                    own == host && (matches!(kind, LaneKind::Cpu(_)) || is_helper(id))
                }));
            }
            for &lead in leads {
                self.rows.push(Row::Lanes(vec![lead]));
                let process = timeline.lanes[lead as usize]
                    .process()
                    .filter(|process| choices.open_ranks.contains(process));
                self.rows.extend(process.iter().flat_map(|_| {
                    below(&|_, _, id| id != lead && timeline.lanes[id as usize].process() == process)
                }));
            }
        }
    }

    /// The place of the chosen row.
    pub fn chosen_row(&self) -> usize {
        let is_chosen = |row: &Row| match row {
            Row::Host(host) => self.choices.host == Some(*host),
            Row::Lanes(lanes) => self.choices.host.is_none() && lanes.contains(&self.choices.spot.lane),
        };
        self.rows.iter().position(is_chosen).unwrap_or(0)
    }
}
