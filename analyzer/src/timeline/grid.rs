//! Lanes as rows of cells, at any zoom.

use super::item::{Activity, Item, Kind, overlap};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A trouble shows in a cell from this share of it.
const SHOWN_SHARE: f32 = 0.15;
/// A stall stands out if it is so many times the usual cell's longest, and within that factor of the longest of all.
const STANDS_OUT: f32 = 4.0;
const LEAST_STALL_NS: f32 = 100_000.0;

#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// By [`Activity`].
    ns: [f32; 7],
    /// The longest stall that touches it.
    worst: (f32, Activity),
}

/// A cell in less room, with its times as parts of 255.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Packed([u8; 7], (f32, Activity));

/// What a cell shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shade {
    /// The eighths of it that are computing.
    pub computing: u8,
    /// What stands out in it, or else most of the rest.
    pub activity: Activity,
    /// Whether that is to be seen however small its share.
    pub is_marked: bool,
    pub is_most: bool,
}

/// A lane over a stretch of time.
#[derive(Clone)]
pub struct Strip {
    span: Range<i64>,
    cells: Vec<Cell>,
    per_ns: f64,
}

impl Strip {
    pub fn new(span: Range<i64>, columns: usize) -> Self {
        Self {
            per_ns: columns as f64 / (span.end - span.start).max(1) as f64,
            span,
            cells: vec![Cell::default(); columns],
        }
    }

    /// Visits the cells that a stretch touches, each with its part of that.
    #[inline]
    fn each(&mut self, span: Range<i64>, mut visit: impl FnMut(&mut Cell, f32)) {
        if overlap(&span, &self.span) > 0 {
            let [from, to] = [span.start.max(self.span.start), span.end.min(self.span.end)]
                .map(|at| (at - self.span.start) as f64 * self.per_ns);
            for (cell, column) in self
                .cells
                .iter_mut()
                .skip(from as usize)
                .zip(from as usize..)
                .take_while(|(_, column)| (*column as f64) < to)
            {
                visit(cell, ((to.min(column as f64 + 1.0) - from.max(column as f64)) / self.per_ns) as f32);
            }
        }
    }

    /// Time is computing until an item says otherwise, so items can come in any order.
    #[inline]
    fn shift(&mut self, span: Range<i64>, from: Option<Activity>, to: Activity) {
        self.each(span, |cell, ns| {
            from.into_iter().for_each(|from| cell.ns[from as usize] -= ns);
            cell.ns[to as usize] += ns;
        });
    }

    /// `is_thread` says that its time is all taken, and holds lie over other activities.
    #[inline]
    pub fn add(&mut self, item: &Item, is_thread: bool) {
        match item.kind {
            Kind::Call(call) => {
                self.shift(item.start..item.start + call.wait_ns, None, Activity::Waiting);
                self.shift(item.start + call.wait_ns..item.end, None, Activity::Moving);
            }
            Kind::Hold { activity, in_call, .. } => {
                self.shift(item.span(), (is_thread && in_call).then_some(Activity::Moving), activity)
            }
            _ => {}
        }
        if let Some((span, activity)) = item.stall() {
            let length = (span.end - span.start) as f32;
            self.each(span, |cell, _| {
                cell.worst = if length > cell.worst.0 { (length, activity) } else { cell.worst }
            });
        }
    }

    /// Gives computing what is left of a thread's life.
    pub fn fill(&mut self, life: Range<i64>) {
        self.each(life, |cell, ns| cell.ns[0] = (ns - cell.ns[1..].iter().sum::<f32>()).max(0.0));
    }

    pub fn pack(&self) -> Vec<Packed> {
        let pack = |cell: &Cell| {
            Packed(cell.ns.map(|ns| (f64::from(ns) * self.per_ns * 255.0).round() as u8), cell.worst)
        };
        self.cells.iter().map(pack).collect()
    }

    /// Fills it from cells that divide `whole` evenly.
    pub fn resample(&mut self, whole: i64, cells: &[Packed]) {
        let edge = |index: usize| (whole as f64 * index as f64 / cells.len() as f64) as i64;
        let index =
            |at: i64| ((at.max(0) as f64 / whole as f64 * cells.len() as f64) as usize).min(cells.len());
        for (index, &Packed(shares, worst)) in
            cells.iter().enumerate().take(index(self.span.end) + 1).skip(index(self.span.start))
        {
            self.each(edge(index)..edge(index + 1), |cell, ns| {
                cell.ns.iter_mut().zip(shares).for_each(|(sum, share)| *sum += ns * f32::from(share) / 255.0);
                cell.worst = if worst.0 > cell.worst.0 { worst } else { cell.worst };
            });
        }
    }
}

impl Cell {
    /// None where the lane was not there.
    fn shade(&self, outstanding_ns: f32) -> Option<Shade> {
        let total: f32 = self.ns.iter().map(|ns| ns.max(0.0)).sum();
        let share = |activity: Activity| self.ns[activity as usize] / total;
        let most = |activities: &[Activity]| {
            activities.iter().copied().max_by(|&a, &b| share(a).total_cmp(&share(b))).unwrap_or_default()
        };
        let (activity, is_marked) = match most(&Activity::ALL[3..]) {
            _ if total <= 0.0 && self.worst.0 < outstanding_ns => return None,
            trouble if share(trouble) >= SHOWN_SHARE => (trouble, true),
            _ if self.worst.0 >= outstanding_ns && share(self.worst.1) < SHOWN_SHARE || total <= 0.0 => {
                (self.worst.1, true)
            }
            _ => (most(&[Activity::Moving, Activity::Waiting]), false),
        };
        Some(Shade {
            computing: (share(Activity::Computing) * 8.0).round() as u8,
            activity,
            is_marked,
            is_most: share(activity) >= 0.5,
        })
    }
}

/// Rows of shades. Each has the lanes that stand out most in it, by their place among its own.
pub struct Grid(pub Vec<Vec<Option<(Shade, usize)>>>);

impl Grid {
    /// Each row folds its strips into one, keeping in every column the one that is least like the rest.
    pub fn fold(rows: &[Vec<Strip>], columns: usize) -> Self {
        let cells = || rows.iter().flatten().flat_map(|strip| &strip.cells);
        let mut stalls: Vec<_> = cells().map(|cell| cell.worst.0).collect();
        let (middle, longest) = (stalls.len() / 2, stalls.iter().copied().fold(0.0, f32::max));
        let usual =
            if stalls.is_empty() { 0.0 } else { *stalls.select_nth_unstable_by(middle, f32::total_cmp).1 };
        let outstanding_ns = (usual * STANDS_OUT).max(longest / STANDS_OUT).max(LEAST_STALL_NS);
        let shades =
            |strip: &Strip| strip.cells.iter().map(|cell| cell.shade(outstanding_ns)).collect::<Vec<_>>();
        let shades: Vec<Vec<_>> = rows.iter().map(|strips| strips.iter().map(shades).collect()).collect();
        let mut sums = vec![(0.0, 0.0); columns];
        for (shade, sum) in shades.iter().flatten().flat_map(|strip| strip.iter().zip(0..)) {
            shade
                .iter()
                .for_each(|shade| sums[sum] = (sums[sum].0 + f32::from(shade.computing), sums[sum].1 + 1.0));
        }
        let row = |strips: &Vec<Vec<Option<Shade>>>| {
            let pick = |(column, (sum, count)): (usize, &(f32, f32))| {
                let oddness = |(shade, _): &(Shade, usize)| {
                    (
                        shade.is_marked && shade.activity.is_trouble(),
                        shade.is_marked,
                        shade.is_marked && shade.is_most,
                        ((f32::from(shade.computing) - sum / count).abs() * 16.0) as u32,
                    )
                };
                strips
                    .iter()
                    .enumerate()
                    .rev()
                    .filter_map(|(place, strip)| Some((strip[column]?, place)))
                    .max_by_key(oddness)
            };
            sums.iter().enumerate().map(pick).collect()
        };
        Self(shades.iter().map(row).collect())
    }
}
