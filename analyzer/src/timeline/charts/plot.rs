//! A value over time or over a count, in so many columns.

use std::ops::Range;

/// Heights are shares of `top`.
pub struct Plot {
    pub columns: Vec<Option<f64>>,
    pub failures: Vec<bool>,
    pub limit: Option<f64>,
    pub top: String,
    pub ends: [String; 2],
}

pub(super) fn column(span: &Range<i64>, columns: usize, at: i64) -> usize {
    (((at - span.start) as f64 / (span.end - span.start).max(1) as f64 * columns as f64) as usize)
        .min(columns - 1)
}

impl Plot {
    pub(super) fn new(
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
    pub(super) fn of_levels(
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

pub(super) fn marks(times: impl Iterator<Item = i64>, span: &Range<i64>, columns: usize) -> Vec<bool> {
    let mut marks = vec![false; columns];
    times.filter(|at| span.contains(at)).for_each(|at| marks[column(span, columns, at)] = true);
    marks
}
