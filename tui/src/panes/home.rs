//! The first screen: the findings, above all ranks over the whole run.

use super::canvas::{Canvas, below, line, split, wrap};
use super::lanes;
use crate::app::Target;
use crate::side::Side;
use crate::theme::{chosen, faint};
use ratatui::layout::Rect;
use ratatui::style::Style;
use std::sync::Arc;
use tracecap_analyzer::timeline::Timeline;

const LISTED: usize = 4;

pub fn draw(canvas: &mut Canvas, area: Rect, side: &mut Side, timeline: &Arc<Timeline>) {
    let (report, leads, selected) = (&timeline.analysis.report, timeline.leads(), side.choices.finding);
    // The overview keeps at least a third of the room.
    let words =
        Rect { height: area.height.saturating_sub(2 + (area.height / 3).min(leads.len() as u16)), ..area };
    let mut rest = words;
    if report.findings.is_empty() || report.nothing_traced.is_some() {
        rest = canvas.wrapped(rest, &report.verdict(), Style::new());
    }
    let listed = report.findings.iter().enumerate().skip((selected + 1).saturating_sub(LISTED)).take(LISTED);
    for (index, finding) in listed {
        canvas.text(
            rest,
            &format!("{}. {}", index + 1, report.headline(finding)),
            if index == selected { chosen().bold() } else { Style::new() },
        );
        canvas.target(line(rest, 0), Target::Finding(index));
        rest = below(rest, 1);
    }
    let finding = report.findings.get(selected);
    let not_seen = Some(report.not_seen.join("; ")).filter(|text| !text.is_empty());
    let paragraphs = [
        ("What", finding.map(|finding| &*finding.summary)),
        ("You", finding.map(|finding| &*finding.advice)),
        ("Admin", finding.and_then(|finding| finding.admin_advice.as_deref())),
        ("Note", report.remarks.first().map(String::as_str)),
        ("Unseen", not_seen.as_deref()),
    ];
    for (label, text) in paragraphs.into_iter().filter_map(|(label, text)| Some((label, text?))) {
        let (margin, column) = split(rest, 7);
        canvas.text(margin, label, faint());
        canvas.wrapped(column, text, Style::new());
        rest = below(rest, wrap(text, column.width).len());
    }

    let overview = below(area, usize::from(rest.y - area.y + u16::from(rest.height > 0)));
    let rows = timeline.fold(&leads, usize::from(overview.height).saturating_sub(2));
    let names: Vec<_> = rows.iter().map(|lanes| timeline.row_name(lanes)).collect();
    let (margin, cells) = split(overview, names.iter().map(|name| name.len() + 1).max().unwrap_or(0));
    let whole = 0..canvas.wall_ns;
    lanes::draw_axis(canvas, cells, &whole);
    for (row, (name, lanes)) in names.iter().zip(&rows).enumerate() {
        canvas.text(line(margin, row + 1), name, Style::new());
        canvas.target(line(cells, row + 1), Target::Overview(lanes[0]));
    }
    lanes::draw_legend(canvas, line(overview, rows.len() + 1));
    lanes::draw(canvas, below(cells, 1), side, timeline, rows, &whole);
}
