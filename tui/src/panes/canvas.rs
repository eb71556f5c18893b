//! The few ways in which panes put things on the screen. All text passes through here, and so stays text.

use crate::Theme;
use crate::app::Target;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use std::ops::Range;
use tracecap_schemas::printable;

pub struct Canvas<'a> {
    pub screen: &'a mut Buffer,
    pub theme: Theme,
    /// The side that is being drawn.
    pub side: usize,
    pub targets: Vec<(Rect, usize, Target)>,
    pub is_waiting: bool,
    pub span: Range<i64>,
    pub wall_ns: i64,
}

/// One row of an area; empty below it.
pub fn line(area: Rect, row: usize) -> Rect {
    Rect { height: u16::from(row < area.height.into()), ..below(area, row) }
}

pub fn below(area: Rect, rows: usize) -> Rect {
    let rows = rows.min(area.height.into()) as u16;
    Rect { y: area.y + rows, height: area.height - rows, ..area }
}

/// The first so many columns, and the rest.
pub fn split(area: Rect, columns: usize) -> (Rect, Rect) {
    let width = columns.min(area.width.into()) as u16;
    (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
}

pub fn wrap(text: &str, width: u16) -> Vec<String> {
    textwrap::wrap(&printable(text), usize::from(width).max(1)).into_iter().map(Into::into).collect()
}

impl Canvas<'_> {
    pub fn text(&mut self, area: Rect, text: &str, style: Style) {
        if !area.is_empty() {
            self.screen.set_stringn(area.x, area.y, printable(text), area.width.into(), style);
        }
    }

    pub fn right_text(&mut self, area: Rect, text: &str, style: Style) {
        self.text(split(area, usize::from(area.width).saturating_sub(text.chars().count())).1, text, style);
    }

    /// Returns the area that is left.
    pub fn wrapped(&mut self, area: Rect, text: &str, style: Style) -> Rect {
        let lines = wrap(text, area.width);
        lines.iter().enumerate().for_each(|(row, text)| self.text(line(area, row), text, style));
        below(area, lines.len())
    }

    pub fn scrolled(&mut self, area: Rect, text: &str, scroll: &mut usize) {
        let lines: Vec<_> = text.lines().flat_map(|text| wrap(text, area.width)).collect();
        *scroll = lines.len().saturating_sub(area.height.into()).min(*scroll);
        lines
            .iter()
            .skip(*scroll)
            .take(area.height.into())
            .enumerate()
            .for_each(|(row, text)| self.text(line(area, row), text, Style::new()));
    }

    pub fn cells(&mut self, area: Rect, cells: impl IntoIterator<Item = (char, Style)>) {
        for (at, (symbol, style)) in line(area, 0).positions().zip(cells) {
            self.screen.cell_mut(at).map(|cell| cell.set_char(symbol).set_style(style));
        }
    }

    /// Each key's cell and name, in one row.
    pub fn legend<'n>(&mut self, mut area: Rect, keys: impl IntoIterator<Item = ((char, Style), &'n str)>) {
        for (cell, name) in keys {
            self.cells(area, [cell]);
            area = split(area, 2).1;
            self.text(area, name, crate::theme::faint());
            area = split(area, name.len() + 1).1;
        }
    }

    pub fn target(&mut self, area: Rect, target: Target) {
        self.targets.push((area, self.side, target));
    }
}
