//! The charts of a stretch of time, in forms that a terminal and a page can both draw.

mod calls;
mod plot;
mod transport;

pub use plot::Plot;

use super::{Cancel, Timeline};
use crate::words::seconds;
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
            Topic::Multicast => transport::multicast(
                &self.below.joins.iter().filter(|join| span.contains(&join.at)).collect_vec(),
                columns,
            ),
        })
    }
}
