//! The charts of MPI calls.

use super::{Bar, Chart, Figure, MOST_BARS, note};
use crate::timeline::totals::{Totals, per_row};
use crate::timeline::{Rank, Timeline};
use crate::words::{bytes, count, seconds};
use itertools::Itertools;

impl Timeline {
    pub(super) fn profile(&self, totals: &Totals) -> Vec<Chart> {
        let functions = totals.functions.iter().map(|(&function, &ns)| {
            (self.functions[function as usize].to_string(), [ns, 0.0, 0.0], String::new())
        });
        let sites = totals.sites.iter().map(|(&site, total)| {
            (
                self.places[site as usize].label.clone(),
                [0.0, total.moving_ns, total.waiting_ns],
                format!(", {}", count(total.calls, "call")),
            )
        });
        let sum = |parts: &[f64; 3]| parts.iter().sum::<f64>();
        let rows = functions
            .chain(sites)
            .filter(|row| sum(&row.1) > 0.0)
            .sorted_by(|a, b| sum(&b.1).total_cmp(&sum(&a.1)).then(a.0.cmp(&b.0)))
            .take(MOST_BARS)
            .collect_vec();
        let Some(most) = rows.first().map(|row| sum(&row.1)) else {
            return note("No call or sample lies in this stretch.");
        };
        let bar = |(label, parts, calls): (String, [f64; 3], String)| Bar {
            label,
            offset: 0.0,
            value: seconds(sum(&parts)) + &calls,
            parts: parts.map(|ns| ns / most).into(),
        };
        let figure = Figure::Bars {
            legend: vec!["computing", "moving data", "waiting"],
            bars: rows.into_iter().map(bar).collect(),
        };
        vec![Chart { title: "Time by function and call site, summed over ranks".into(), figure }]
    }

    pub(super) fn matrix(&self, totals: &Totals) -> Vec<Chart> {
        let Some(most) = totals.sent.values().copied().reduce(f64::max) else {
            return note("No point-to-point message was sent in this stretch.");
        };
        let rows = self
            .ranks
            .chunks(per_row(self.ranks.len()))
            .zip(0..)
            .filter(|(ranks, _)| ranks.iter().any(|rank| rank.is_member))
            .collect_vec();
        let cells = rows
            .iter()
            .cartesian_product(&rows)
            .map(|(from, to)| totals.sent.get(&(from.1, to.1)).map_or(0.0, |bytes| bytes / most));
        let figure = Figure::Matrix {
            cells: cells.collect(),
            labels: rows.iter().map(|(ranks, _)| Rank::list(ranks.iter())).collect(),
        };
        vec![Chart {
            title: format!(
                "Point-to-point bytes, from each row's ranks to each column's. The fullest cell is {}.",
                bytes(most)
            ),
            figure,
        }]
    }

    pub(super) fn sizes(&self, totals: &Totals) -> Vec<Chart> {
        let classes = totals.sites.iter().flat_map(|(&site, total)| {
            total
                .by_size
                .iter()
                .zip(0..)
                .map(move |(sums, class)| ((&self.places[site as usize].function, class), *sums))
        });
        let classes = classes
            .filter(|(_, sums)| sums.0 > 0)
            .into_grouping_map()
            .reduce(|a, _, b| (a.0 + b.0, a.1 + b.1));
        let rows = classes
            .into_iter()
            .sorted_by_key(|(key, _)| *key)
            .take(MOST_BARS)
            .map(|(key, (calls, logs))| (key, calls, (logs / calls as f64).exp2()))
            .collect_vec();
        let Some(most) = rows.iter().map(|row| row.2).reduce(f64::max) else {
            return note("No call moved data in this stretch.");
        };
        let bar = |((function, class), calls, ns): ((_, i32), u64, f64)| Bar {
            label: format!("{function}, up to {}", bytes(f64::from(class).exp2())),
            offset: 0.0,
            parts: vec![0.0, (ns / 50.0).max(1.2).ln() / (most / 50.0).max(1.2).ln()],
            value: format!("{}, {}", seconds(ns), count(calls, "call")),
        };
        let figure = Figure::Bars { legend: Vec::new(), bars: rows.into_iter().map(bar).collect() };
        vec![Chart {
            title: "A call's usual time once its partners have come, by size, on a logarithmic scale".into(),
            figure,
        }]
    }
}
