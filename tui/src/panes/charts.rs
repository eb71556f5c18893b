//! The panes that are charts.

use super::canvas::{Canvas, below, line, split};
use crate::side::Side;
use crate::theme::faint;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use std::sync::Arc;
use tracecap_analyzer::timeline::{Bar, Figure, Plot, Timeline, Topic};

const SCALE_COLUMNS: usize = 9;

pub fn draw(canvas: &mut Canvas, area: Rect, side: &mut Side, timeline: &Arc<Timeline>, topic: Topic) {
    let (own, key) = (
        timeline.clone(),
        (topic, canvas.span.clone(), usize::from(area.width).saturating_sub(SCALE_COLUMNS)),
    );
    let charts = side
        .work
        .charts
        .get(key, move |(topic, span, columns), cancel| own.charts(topic, &span, columns, cancel));
    canvas.is_waiting |= charts.is_none();
    let (charts, mut rest) = (charts.map_or(&[][..], Vec::as_slice), area);
    for (index, chart) in charts.iter().enumerate() {
        let height = if index + 1 == charts.len() { rest.height } else { rest.height * 2 / 5 };
        let area = canvas.wrapped(Rect { height, ..rest }, &chart.title, Style::new());
        match &chart.figure {
            Figure::None => {}
            Figure::Bars { legend, bars } => draw_bars(canvas, area, legend, bars, &mut side.choices.scroll),
            Figure::Plot(plot) => draw_plot(canvas, area, plot),
            Figure::Matrix { labels, cells } => draw_matrix(canvas, area, labels, cells),
        }
        rest = below(rest, height.into());
    }
}

fn draw_bars(canvas: &mut Canvas, area: Rect, legend: &[&str], bars: &[Bar], scroll: &mut usize) {
    let theme = canvas.theme;
    canvas.legend(area, legend.iter().enumerate().map(|(index, name)| (theme.part(index), *name)));
    let area = below(area, usize::from(!legend.is_empty()));
    *scroll = bars.len().saturating_sub(area.height.into()).min(*scroll);
    let widest = |text: fn(&Bar) -> &str, most: u16| {
        bars.iter().map(|bar| text(bar).chars().count() + 1).max().unwrap_or(0).min(most.into())
    };
    let (labels, rest) = split(area, widest(|bar| &bar.label, area.width * 9 / 20));
    let (cells, values) = split(rest, usize::from(rest.width) - widest(|bar| &bar.value, rest.width * 3 / 5));
    for (row, bar) in bars.iter().skip(*scroll).take(area.height.into()).enumerate() {
        canvas.text(
            split(line(labels, row), usize::from(labels.width).saturating_sub(1)).0,
            &bar.label,
            Style::new(),
        );
        canvas.right_text(line(values, row), &bar.value, Style::new());
        let column = |share: f64| (share * f64::from(cells.width)).round() as usize;
        let (first, mut end, mut drawn) =
            (column(bar.offset).min(usize::from(cells.width).saturating_sub(1)), bar.offset, Vec::new());
        for (index, part) in bar.parts.iter().enumerate() {
            end += part;
            drawn.resize(column(end).saturating_sub(first).max(drawn.len()), theme.part(index));
        }
        // However short, it shows as its largest part.
        let largest =
            bar.parts.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(index, _)| index);
        drawn.resize(drawn.len().max(1), theme.part(largest));
        canvas.cells(split(line(cells, row), first).1, drawn);
    }
}

fn draw_plot(canvas: &mut Canvas, area: Rect, plot: &Plot) {
    let ((scale, cells), theme, rows) =
        (split(area, SCALE_COLUMNS), canvas.theme, usize::from(area.height).saturating_sub(1));
    let limit_row = plot.limit.map(|limit| rows.saturating_sub((limit * rows as f64).ceil() as usize));
    for row in 0..rows {
        let cell = |(value, has_failed): (&Option<f64>, &bool)| {
            let eighths = (value.unwrap_or(0.0) * 8.0 * rows as f64).ceil() as usize;
            match eighths.saturating_sub(8 * (rows - 1 - row)) {
                _ if *has_failed && row + 1 == rows => ('X', Style::new().fg(Color::Red).reversed().bold()),
                0 if limit_row == Some(row) => ('-', Style::new().fg(Color::Red)),
                eighths => (theme.level(eighths), theme.part(0).1),
            }
        };
        canvas.cells(line(cells, row), plot.columns.iter().zip(&plot.failures).map(cell));
    }
    let scale = split(scale, SCALE_COLUMNS - 1).0;
    canvas.right_text(line(scale, rows.saturating_sub(1)), "0", faint());
    limit_row.into_iter().for_each(|row| canvas.right_text(line(scale, row), "limit", faint()));
    canvas.right_text(line(scale, 0), &plot.top, faint());
    canvas.text(line(cells, rows), &format!("|{}", plot.ends[0]), faint());
    canvas.right_text(
        line(cells, rows),
        &format!("{}{}|", if plot.failures.contains(&true) { "X failed    " } else { "" }, plot.ends[1]),
        faint(),
    );
}

/// Where it has more rows than the screen, a cell shows the fullest of several.
fn draw_matrix(canvas: &mut Canvas, area: Rect, labels: &[String], cells: &[f64]) {
    let (side, theme) = (labels.len(), canvas.theme);
    let (margin, area) =
        split(area, labels.iter().map(|label| 2 * label.len() + 2).max().unwrap_or(0).min(12));
    let merged = side.div_ceil(usize::from(area.height.saturating_sub(2).min(area.width / 2)).max(1)).max(1);
    let (groups, marks) = (
        side.div_ceil(merged),
        [('·', '.'), ('░', ':'), ('▒', '+'), ('▓', '*'), ('█', '#')]
            .map(|(unicode, ascii)| theme.either(unicode, ascii)),
    );
    let (width, members) = ((usize::from(area.width) / groups.max(1)).clamp(1, 6), |group: usize| {
        group * merged..side.min((group + 1) * merged)
    });
    let first = |group: usize| labels[group * merged].split(['-', '.']).next().unwrap_or_default();
    for row in 0..groups {
        let last = labels[members(row).end - 1].rsplit(['-', '.']).next().unwrap_or_default();
        canvas.text(
            line(margin, row + 1),
            &if first(row) == last { last.into() } else { format!("{}-{last}", first(row)) },
            Style::new(),
        );
        let fullest = |column| {
            members(row)
                .flat_map(|from| members(column).map(move |to| cells[from * side + to]))
                .fold(0.0, f64::max)
        };
        let marks = (0..groups).flat_map(|column| {
            vec![(marks[(fullest(column) * 4.0).ceil() as usize], theme.part(0).1); width]
        });
        canvas.cells(line(area, row + 1), marks);
    }
    for column in (0..groups).step_by((labels[side - 1].len().min(5) + 1).div_ceil(width)) {
        canvas.text(split(area, column * width).1, first(column), faint());
    }
    canvas.legend(
        line(area, groups + 1),
        marks
            .map(|mark| (mark, theme.part(0).1))
            .into_iter()
            .zip(["none", "to 25%", "to 50%", "to 75%", "more"]),
    );
}
