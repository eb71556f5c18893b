//! A query and its rows.

use super::canvas::{Canvas, below, line, split};
use crate::app::{Prompt, Target};
use crate::side::Side;
use crate::theme::{chosen, faint};
use crate::{Rows, Services};
use ratatui::layout::Rect;
use ratatui::style::Style;
use tracecap_analyzer::timeline::Timeline;
use tracecap_analyzer::words::{count, seconds};

const QUERY_ROWS: u16 = 4;
const WIDEST_COLUMN: usize = 40;

pub fn draw(
    canvas: &mut Canvas,
    area: Rect,
    side: &mut Side,
    timeline: &Timeline,
    services: Services,
    prompt: Option<&Prompt>,
) {
    let head = Rect { height: QUERY_ROWS.min(area.height), ..area };
    let rest = match prompt {
        Some(prompt) => draw_prompt(canvas, head, prompt),
        None => canvas.wrapped(head, &side.query, faint()),
    };
    let [from, to] = [canvas.span.start, canvas.span.end].map(|at| (timeline.start_ns + at).to_string());
    let (path, area) = (side.path.clone(), below(area, (rest.y - area.y).into()));
    let ask = move |query: String, cancel: &_| {
        Some((services.query)(&path, &query, cancel).map_err(|error| format!("{error:#}")))
    };
    match side.result.get(side.query.replace(":from", &from).replace(":to", &to), ask) {
        None => canvas.is_waiting = true,
        Some(Err(problem)) => _ = canvas.wrapped(area, problem, Style::new().bold()),
        Some(Ok(result)) => {
            side.choices.result_column =
                side.choices.result_column.min(result.columns.len().saturating_sub(1));
            draw_rows(canvas, area, result, timeline, side.choices.result_row, side.choices.result_column);
        }
    }
}

fn draw_prompt(canvas: &mut Canvas, area: Rect, prompt: &Prompt) -> Rect {
    let width = usize::from(area.width).max(1);
    let first = (prompt.caret / width + 1).saturating_sub(area.height.into());
    for (row, text) in prompt.text.chunks(width).skip(first).enumerate() {
        canvas.text(line(area, row), &text.iter().collect::<String>(), Style::new());
    }
    canvas.screen.set_style(
        split(split(line(area, prompt.caret / width - first), prompt.caret % width).1, 1).0,
        chosen(),
    );
    below(area, area.height.into())
}

/// Moments show as seconds into the run, and lengths of time with their unit.
fn readable(column: &str, cell: &str, timeline: &Timeline) -> String {
    match cell.parse::<i64>().ok().filter(|_| column.ends_with("_ns")) {
        Some(ns) if ns.abs_diff(timeline.start_ns) <= timeline.wall_ns as u64 => {
            format!("at {:.6} s", (ns - timeline.start_ns) as f64 / 1e9)
        }
        Some(ns @ 0..) => seconds(ns as f64),
        _ => cell.into(),
    }
}

fn draw_rows(
    canvas: &mut Canvas,
    area: Rect,
    result: &Rows,
    timeline: &Timeline,
    selected: usize,
    first_column: usize,
) {
    let room = usize::from(area.height).saturating_sub(2).max(1);
    let shown: Vec<_> = result.rows.iter().enumerate().skip(selected / room * room).take(room).collect();
    let mut rest = area;
    for (index, name) in result.columns.iter().enumerate().skip(first_column) {
        let cells: Vec<_> = shown.iter().map(|(_, row)| readable(name, &row[index], timeline)).collect();
        let column;
        (column, rest) = split(
            rest,
            cells.iter().chain([name]).map(|cell| cell.chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN),
        );
        canvas.text(column, name, Style::new().bold());
        cells.iter().zip(1..).for_each(|(cell, row)| canvas.text(line(column, row), cell, Style::new()));
        rest = split(rest, 2).1;
    }
    for ((index, _), row) in shown.iter().zip(1..) {
        canvas.screen.set_style(line(area, row), if *index == selected { chosen() } else { Style::new() });
        canvas.target(line(area, row), Target::Result(*index));
    }
    canvas.text(
        line(area, shown.len() + 1),
        &format!("{}{}", if result.is_cut { "the first " } else { "" }, count(result.rows.len(), "row")),
        faint(),
    );
}
