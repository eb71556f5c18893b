//! What a click does.

use crate::app::{App, Target};
use ratatui::layout::{Position, Rect};
use std::ops::Range;
use tracecap_analyzer::timeline::Spot;

impl App {
    pub fn click(&mut self, at: Position) {
        let Some((area, side, target)) = self.target_at(at) else { return };
        if let Target::Tab(pane) = target {
            return self.show(pane);
        }
        self.focus = side;
        let Some(timeline) = self.side().timeline.clone() else { return };
        match target {
            Target::Finding(index) if self.side().choices.finding == index => self.open_finding(&timeline),
            Target::Finding(index) => self.side().choices.finding = index,
            Target::Result(row) if self.side().choices.result_row == row => self.open_result(&timeline),
            Target::Result(row) => self.side().choices.result_row = row,
            Target::Name(row) => {
                self.choose_row(&timeline, row);
                self.open_row(&timeline);
            }
            Target::Cells(row) => {
                self.side().choices.spot.at = time_at(&self.span(), area, at);
                self.choose_row(&timeline, row);
                self.snap(&timeline, (at.x - area.x).into());
            }
            Target::Overview(lane) => {
                self.jump(&timeline, Spot { lane, at: time_at(&(0..self.wall_ns()), area, at) }, false)
            }
            Target::Tab(_) => {}
        }
    }
}

pub(super) fn time_at(span: &Range<i64>, area: Rect, at: Position) -> i64 {
    span.start
        + ((span.end - span.start) as f64 * (f64::from(at.x - area.x) + 0.5) / f64::from(area.width)) as i64
}
