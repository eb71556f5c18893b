//! Rows of cells, as the overview and the timeline both have them.

use super::canvas::{Canvas, line, split};
use crate::side::{Side, Viewport};
use crate::theme::{colour, faint};
use ratatui::layout::Rect;
use ratatui::style::Style;
use std::ops::Range;
use std::sync::Arc;
use tracecap_analyzer::timeline::{Activity, LabelId, LaneId, Shade, Timeline};
use tracecap_analyzer::words::seconds;

/// Until the exact cells are there, a folded row shows only so many of its ranks.
const HASTY_LANES: usize = 8;

/// Draws a row for each list of lanes. An empty list leaves its row alone.
pub fn draw(
    canvas: &mut Canvas,
    area: Rect,
    side: &mut Side,
    timeline: &Arc<Timeline>,
    rows: Vec<Vec<LaneId>>,
    span: &Range<i64>,
) {
    let (own, columns) = (timeline.clone(), usize::from(area.width));
    let exact = side.work.grid.get(
        (rows.clone(), span.clone(), columns),
        move |(rows, span, columns): Viewport, cancel| {
            let is_named =
                |lanes: &&Vec<LaneId>| lanes.len() == 1 && !own.lanes[lanes[0] as usize].is_thread();
            let owners = rows
                .iter()
                .map(|lanes| {
                    Some(lanes)
                        .filter(is_named)
                        .map(|lanes| own.owners(lanes[0], &span, columns))
                        .unwrap_or_default()
                })
                .collect();
            let threads: Vec<_> =
                rows.iter().map(|lanes| if is_named(&lanes) { Vec::new() } else { lanes.clone() }).collect();
            Some((own.grid(&threads, &span, columns, Some(cancel))?, owners))
        },
    );
    canvas.is_waiting |= exact.is_none();
    let few = |lanes: &Vec<LaneId>| {
        lanes.iter().copied().step_by(lanes.len().div_ceil(HASTY_LANES).max(1)).collect()
    };
    let hasty = exact
        .is_none()
        .then(|| timeline.grid(&rows.iter().map(few).collect::<Vec<_>>(), span, columns, None))
        .flatten();
    let theme = canvas.theme;
    for (row, shades) in exact
        .map(|(grid, _)| grid)
        .or(hasty.as_ref())
        .into_iter()
        .flat_map(|grid| &grid.0)
        .enumerate()
        .filter(|(row, _)| !rows[*row].is_empty())
    {
        canvas.cells(
            line(area, row),
            shades.iter().map(|shade| shade.map_or((' ', Style::new()), |(shade, _)| theme.shade(shade))),
        );
    }
    for (row, owners) in exact.into_iter().flat_map(|(_, owners)| owners).enumerate() {
        draw_owners(canvas, line(area, row), timeline, owners);
    }
}

/// Each stay is a bar with its owner's name in it, and `>` where that has just moved here.
fn draw_owners(
    canvas: &mut Canvas,
    mut area: Rect,
    timeline: &Timeline,
    owners: &[Option<(LabelId, Activity)>],
) {
    for stay in owners.chunk_by(|a, b| a == b) {
        let bar;
        (bar, area) = split(area, stay.len());
        if let Some((label, activity)) = stay[0] {
            let label = &timeline.labels[label as usize];
            let name = label.detail.as_deref().unwrap_or_default();
            let name = if stay.len() < name.len() { name.trim_start_matches("rank ") } else { name };
            let (mark, filler) = (
                if label.cause.is_some() { ">" } else { "" },
                if activity.is_trouble() { "!" } else { " " }.repeat(stay.len()),
            );
            canvas.text(bar, &format!("{mark}{name}{filler}"), Style::new().fg(colour(activity)).reversed());
        }
    }
}

pub fn draw_axis(canvas: &mut Canvas, area: Rect, span: &Range<i64>) {
    canvas.text(area, &format!("|{}", seconds(span.start as f64)), faint());
    let is_close = span.end - span.start < span.end / 20;
    canvas.right_text(
        area,
        &if is_close {
            format!("+{}|", seconds((span.end - span.start) as f64))
        } else {
            format!("{}|", seconds(span.end as f64))
        },
        faint(),
    );
}

pub fn draw_legend(canvas: &mut Canvas, area: Rect) {
    let theme = canvas.theme;
    let key = |(index, activity): (usize, Activity)| {
        let cell = if index < 3 {
            theme.part(index)
        } else {
            theme.shade(Shade { computing: 0, activity, is_marked: true, is_most: true })
        };
        (
            cell,
            if area.width < 90 {
                ["compute", "move", "wait", "preempted", "blocked", "connect", "register"][index]
            } else {
                activity.name()
            },
        )
    };
    canvas.legend(area, Activity::ALL.into_iter().enumerate().map(key));
}
