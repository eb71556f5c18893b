//! Folds lanes into the rows of a view, and fills those.

use super::grid::Strip;
use super::{Activity, Cancel, Grid, Kind, LabelId, LaneId, Rank, Timeline};
use itertools::Itertools;
use rayon::prelude::*;
use std::ops::Range;

impl Timeline {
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
}
