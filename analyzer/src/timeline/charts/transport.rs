//! The charts of connections, registered memory and multicast joins.

use super::plot::{column, marks};
use super::{Bar, Chart, Figure, MOST_BARS, Plot, note};
use crate::timeline::Timeline;
use crate::timeline::below::{Connect, Join, Memory};
use crate::words::{bytes, count, seconds};
use itertools::Itertools;
use std::ops::Range;

impl Timeline {
    pub(super) fn connections(&self, span: &Range<i64>, columns: usize, ends: [String; 2]) -> Vec<Chart> {
        let all = self
            .below
            .connects
            .iter()
            .filter(|connect| connect.times[0] < span.end && connect.times[3] >= span.start)
            .collect_vec();
        let length = |connect: &Connect| connect.times[3] - connect.times[0];
        let Some(usual) = all.iter().map(|connect| length(connect)).sorted().nth(all.len() / 2) else {
            return note("No connection was made in this stretch.");
        };
        let changes =
            all.iter().flat_map(|connect| [(connect.times[0], 1), (connect.times[3] + 1, -1)]).sorted();
        let levels = changes.scan(0, |level, (at, change)| {
            *level += change;
            Some((at, *level))
        });
        let failures = marks(
            all.iter().filter(|connect| connect.error.is_some()).map(|connect| connect.times[3]),
            span,
            columns,
        );
        let in_flight = Plot::new(
            Plot::of_levels(levels, span, columns),
            failures,
            None,
            |top| format!("{top:.0}"),
            ends,
        );
        let shown = &all[..all.len().min(MOST_BARS)];
        let (from, to) = (shown[0].times[0], shown.iter().map(|connect| connect.times[3]).max().unwrap_or(0));
        let share = |ns: i64| ns as f64 / (to - from).max(1) as f64;
        let bar = |connect: &&Connect| Bar {
            label: format!("{} to {}", self.ranks[connect.process as usize].name(), connect.peer),
            offset: share(connect.times[0] - from),
            parts: connect.times.windows(2).map(|pair| share(pair[1] - pair[0])).collect(),
            value: [seconds(length(connect) as f64)]
                .into_iter()
                .chain(connect.error.as_deref().map(Into::into))
                .join(", "),
        };
        vec![
            Chart {
                title: format!(
                    "Connects in flight: {} in all, each taking about {}",
                    all.len(),
                    seconds(usual as f64)
                ),
                figure: Figure::Plot(in_flight),
            },
            Chart {
                title: format!(
                    "The first {}, by phase, from {} to {}",
                    shown.len(),
                    seconds(from as f64),
                    seconds(to as f64)
                ),
                figure: Figure::Bars {
                    legend: Connect::PHASES.into(),
                    bars: shown.iter().map(bar).collect(),
                },
            },
        ]
    }

    pub(super) fn memory(&self, span: &Range<i64>, columns: usize, ends: [String; 2]) -> Vec<Chart> {
        let levels = |memory: &Memory| Plot::of_levels(memory.levels.iter().copied(), span, columns);
        let failures = |memory: &Memory| memory.failures.iter().filter(|at| span.contains(at)).count();
        let peaks = self.below.memory.iter().map(|memory| {
            (failures(memory), levels(memory).into_iter().flatten().fold(0.0, f64::max) as i64, memory)
        });
        let peaks = peaks
            .filter(|peak| peak.0 > 0 || peak.1 > 0)
            .sorted_by_key(|peak| std::cmp::Reverse((peak.0, peak.1)))
            .collect_vec();
        let Some(&(failed, _, worst)) = peaks.first() else {
            return note("No memory was registered in this stretch.");
        };
        let (name, most) = (
            |memory: &Memory| self.ranks[memory.process as usize].name(),
            peaks.iter().map(|peak| peak.1).max().unwrap_or(1).max(1),
        );
        let limit = worst.limit.map_or("no locked-memory limit".into(), |limit| {
            format!("a locked-memory limit of {}", bytes(limit as f64))
        });
        let plot = Plot::new(
            levels(worst),
            marks(worst.failures.iter().copied(), span, columns),
            worst.limit.map(|limit| limit as f64),
            bytes,
            ends,
        );
        let bar = |&(failed, peak, memory): &(usize, i64, &Memory)| Bar {
            label: name(memory),
            offset: 0.0,
            parts: vec![peak as f64 / most as f64],
            value: format!("{}, {failed} failed", bytes(peak as f64)),
        };
        vec![
            Chart {
                title: format!(
                    "Registered memory of {}, with {limit} and {}",
                    name(worst),
                    count(failed, "failure")
                ),
                figure: Figure::Plot(plot),
            },
            Chart {
                title: "The most that each rank held".into(),
                figure: Figure::Bars {
                    legend: Vec::new(),
                    bars: peaks.iter().take(MOST_BARS).map(bar).collect(),
                },
            },
        ]
    }
}

pub(super) fn multicast(joins: &[&Join], columns: usize) -> Vec<Chart> {
    let Some((first, last)) = joins.iter().map(|join| join.count as i64).minmax().into_option() else {
        return note("No multicast group was joined in this stretch.");
    };
    let (counts, failed) = (first..last + 1, joins.iter().filter(|join| join.has_failed).collect_vec());
    let plot = |delay: fn(&Join) -> Option<i64>| {
        let mut values = vec![None::<f64>; columns];
        for (join, ns) in joins.iter().filter_map(|join| Some((join.count as i64, delay(join)?))) {
            let (from, to) = (column(&counts, columns, join), column(&counts, columns, join + 1));
            values[from..to.max(from + 1)]
                .iter_mut()
                .for_each(|value| *value = Some(value.unwrap_or(0.0).max(ns as f64)));
        }
        let failures = marks(failed.iter().map(|join| join.count as i64), &counts, columns);
        Figure::Plot(Plot::new(
            values,
            failures,
            None,
            seconds,
            [first, last].map(|count| format!("join {count}")),
        ))
    };
    let failures = failed
        .first()
        .map(|join| format!("; {} failed, from number {}", failed.len(), join.count))
        .unwrap_or_default();
    let to_data = joins.iter().any(|join| join.data_ns.is_some()).then(|| Chart {
        title: "From a join to its first data, by how many its host had made".into(),
        figure: plot(|join| join.data_ns),
    });
    to_data
        .into_iter()
        .chain([Chart {
            title: format!("From a join to its event: {}{failures}", count(joins.len(), "join")),
            figure: plot(|join| join.event_ns),
        }])
        .collect()
}
