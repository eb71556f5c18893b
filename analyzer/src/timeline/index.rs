//! A timeline's lanes, and the names of all that its items refer to.

use super::below::Below;
use super::grid::Packed;
use super::tape::Chunk;
use super::totals::Totals;
use super::{LabelId, LaneId, Spot};
use crate::job::ProcessId;
use crate::{Analysis, Scope};
use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use tracecap_schemas::{Text, ranges};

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
    pub(super) chunks: Vec<Chunk>,
    /// Of the whole run. Only a rank's own lane has one.
    pub(super) overview: Vec<Packed>,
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
    pub(super) source: Option<(Text, i32)>,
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
    pub(super) below: Below,
    pub(super) totals: Totals,
}

impl Index {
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
