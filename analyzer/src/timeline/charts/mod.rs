//! The charts of a stretch of time, in forms that a terminal and a page can both draw.

use super::below::{Connect, Join, Memory};
use super::totals::{Totals, per_row};
use super::{Cancel, Timeline};
use crate::words::{bytes, count, seconds};
use itertools::Itertools;
use std::ops::Range;

const MOST_BARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Profile,
    Matrix,
    Sizes,
    Connections,
    Memory,
    Multicast,
}

impl Topic {
    pub const ALL: [Self; 6] =
        [Self::Profile, Self::Matrix, Self::Sizes, Self::Connections, Self::Memory, Self::Multicast];

    /// The one that shows a cause best, where that is not the timeline.
    pub fn of_cause(cause: &str) -> Option<Self> {
        match cause {
            "size-cliff" => Some(Self::Sizes),
            "connection-setup" | "connection-failure" => Some(Self::Connections),
            "registration-failure" | "registration-churn" => Some(Self::Memory),
            "multicast-join" => Some(Self::Multicast),
            _ => None,
        }
    }
}

/// Lengths are shares of the chart's width.
pub struct Bar {
    pub label: String,
    pub offset: f64,
    /// By the chart's legend.
    pub parts: Vec<f64>,
    pub value: String,
}

/// Heights are shares of `top`.
pub struct Plot {
    pub columns: Vec<Option<f64>>,
    pub failures: Vec<bool>,
    pub limit: Option<f64>,
    pub top: String,
    pub ends: [String; 2],
}

pub enum Figure {
    None,
    Bars {
        legend: Vec<&'static str>,
        bars: Vec<Bar>,
    },
    Plot(Plot),
    /// Row by row, as shares of the largest.
    Matrix {
        labels: Vec<String>,
        cells: Vec<f64>,
    },
}

pub struct Chart {
    pub title: String,
    pub figure: Figure,
}

fn note(title: &str) -> Vec<Chart> {
    vec![Chart { title: title.into(), figure: Figure::None }]
}

fn column(span: &Range<i64>, columns: usize, at: i64) -> usize {
    (((at - span.start) as f64 / (span.end - span.start).max(1) as f64 * columns as f64) as usize)
        .min(columns - 1)
}

impl Plot {
    fn new(
        values: Vec<Option<f64>>,
        failures: Vec<bool>,
        limit: Option<f64>,
        unit: fn(f64) -> String,
        ends: [String; 2],
    ) -> Self {
        let most = values.iter().flatten().copied().fold(0.0, f64::max);
        // A limit that is far off would flatten all else.
        let limit = limit.filter(|&limit| limit <= 8.0 * most);
        let top = most.max(limit.unwrap_or(0.0));
        let share = |value: f64| value / top.max(f64::MIN_POSITIVE);
        Self {
            columns: values.into_iter().map(|value| value.map(share)).collect(),
            failures,
            limit: limit.map(share),
            top: unit(top),
            ends,
        }
    }

    /// The most that a level reaches in each column.
    fn of_levels(
        levels: impl Iterator<Item = (i64, i64)>,
        span: &Range<i64>,
        columns: usize,
    ) -> Vec<Option<f64>> {
        let (mut values, mut level, mut next) = (vec![None::<f64>; columns], 0, 0);
        for (at, new) in levels.take_while(|(at, _)| *at < span.end).chain([(span.end, 0)]) {
            let here = column(span, columns, at);
            values[next..=here]
                .iter_mut()
                .filter(|_| at >= span.start)
                .for_each(|value| *value = Some(value.unwrap_or(0.0).max(level as f64)));
            (level, next) = (new, here);
        }
        values
    }
}

fn marks(times: impl Iterator<Item = i64>, span: &Range<i64>, columns: usize) -> Vec<bool> {
    let mut marks = vec![false; columns];
    times.filter(|at| span.contains(at)).for_each(|at| marks[column(span, columns, at)] = true);
    marks
}

impl Timeline {
    /// A plot gets so many columns. None where the work was cancelled.
    pub fn charts(
        &self,
        topic: Topic,
        span: &Range<i64>,
        columns: usize,
        cancel: &Cancel,
    ) -> Option<Vec<Chart>> {
        let (columns, ends) = (columns.max(1), [span.start, span.end].map(|at| seconds(at as f64)));
        Some(match topic {
            Topic::Profile => self.profile(&self.totals(span, cancel)?),
            Topic::Matrix => self.matrix(&self.totals(span, cancel)?),
            Topic::Sizes => self.sizes(&self.totals(span, cancel)?),
            Topic::Connections => self.connections(span, columns, ends),
            Topic::Memory => self.memory(span, columns, ends),
            Topic::Multicast => multicast(
                &self.below.joins.iter().filter(|join| span.contains(&join.at)).collect_vec(),
                columns,
            ),
        })
    }

    fn profile(&self, totals: &Totals) -> Vec<Chart> {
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

    fn matrix(&self, totals: &Totals) -> Vec<Chart> {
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
            labels: rows.iter().map(|(ranks, _)| super::Rank::list(ranks.iter())).collect(),
        };
        vec![Chart {
            title: format!(
                "Point-to-point bytes, from each row's ranks to each column's. The fullest cell is {}.",
                bytes(most)
            ),
            figure,
        }]
    }

    fn sizes(&self, totals: &Totals) -> Vec<Chart> {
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

    fn connections(&self, span: &Range<i64>, columns: usize, ends: [String; 2]) -> Vec<Chart> {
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

    fn memory(&self, span: &Range<i64>, columns: usize, ends: [String; 2]) -> Vec<Chart> {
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

fn multicast(joins: &[&Join], columns: usize) -> Vec<Chart> {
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
