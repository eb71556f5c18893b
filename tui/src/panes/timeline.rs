//! The timeline, with what is under its cursor.

use super::canvas::{Canvas, below, line, split};
use super::lanes;
use crate::app::Target;
use crate::side::{Row, Side};
use crate::theme::{chosen, faint};
use ratatui::layout::Rect;
use ratatui::style::Style;
use std::sync::Arc;
use tracecap_analyzer::timeline::Timeline;

const DETAIL_ROWS: u16 = 5;
const NAME_COLUMNS: usize = 15;

/// Returns how many columns of time it has.
pub fn draw(canvas: &mut Canvas, area: Rect, side: &mut Side, timeline: &Arc<Timeline>) -> usize {
    let room = usize::from(area.height.saturating_sub(DETAIL_ROWS + 2)).max(1);
    side.lay_out(timeline, room);
    let (selected, span, spot) = (side.chosen_row(), canvas.span.clone(), side.choices.spot);
    if !(side.choices.top..side.choices.top + room).contains(&selected) {
        side.choices.top = selected.saturating_sub(room / 2);
    }
    side.choices.top = side.choices.top.min(side.rows.len().saturating_sub(room));
    let shown: Vec<_> = side.rows.iter().cloned().enumerate().skip(side.choices.top).take(room).collect();
    let (margin, cells) = split(area, NAME_COLUMNS.min(usize::from(area.width) / 4));
    lanes::draw_axis(canvas, cells, &span);
    let column =
        ((spot.at - span.start) as f64 / (span.end - span.start) as f64 * f64::from(cells.width)) as usize;
    let cursor = |row| split(split(line(cells, row), column).1, span.contains(&spot.at).into()).0;
    canvas.text(cursor(0), &canvas.theme.either('▼', 'v').to_string(), Style::new().bold().not_dim());

    let lanes_of =
        |(_, row): &(usize, Row)| if let Row::Lanes(lanes) = row { lanes.clone() } else { Vec::new() };
    lanes::draw(canvas, below(cells, 1), side, timeline, shown.iter().map(lanes_of).collect(), &span);
    for ((index, row), place) in shown.iter().zip(1..) {
        let style = if *index == selected { chosen() } else { Style::new() };
        let sign = |is_open| if is_open { '-' } else { '+' };
        match row {
            Row::Host(host) => canvas.text(
                line(area, place),
                &format!("{}{}", sign(side.choices.open_hosts.contains(host)), timeline.hosts[*host]),
                style.bold(),
            ),
            Row::Lanes(lanes) => {
                let lead = timeline
                    .rank_of(lanes[0])
                    .filter(|rank| rank.lane == lanes[0] && rank.is_member)
                    .and(timeline.lanes[lanes[0] as usize].process());
                let prefix = lead.map_or("   ".into(), |process| {
                    format!(" {}", sign(lanes.len() == 1 && side.choices.open_ranks.contains(&process)))
                });
                canvas.text(line(margin, place), &(prefix + &timeline.row_name(lanes)), style);
                canvas.target(line(cells, place), Target::Cells(*index));
                if *index == selected {
                    canvas.screen.set_style(cursor(place), Style::reset());
                    canvas.text(
                        cursor(place),
                        &canvas.theme.either('◆', '*').to_string(),
                        Style::new().bold(),
                    );
                }
            }
        }
        canvas.target(line(margin, place), Target::Name(*index));
    }
    lanes::draw_legend(canvas, line(area, shown.len() + 1));

    let mut rest = below(area, shown.len() + 2 + usize::from(shown.len() < room));
    if side.choices.host.is_some() || timeline.lanes.is_empty() {
        canvas.wrapped(rest, "Enter shows this host's CPUs, and who ran on them.", faint());
        return cells.width.into();
    }
    let own = timeline.clone();
    let details = side.work.details.get(spot, move |spot, _| Some(own.describe(spot)));
    canvas.is_waiting |= details.is_none();
    for (index, sentence) in details.into_iter().flatten().enumerate() {
        rest = canvas.wrapped(rest, sentence, if index == 0 { Style::new().bold() } else { Style::new() });
    }
    cells.width.into()
}
