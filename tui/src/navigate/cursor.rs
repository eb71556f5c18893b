//! The stretch that is shown, and the spot that is chosen in it.

use crate::app::App;
use crate::panes::Pane;
use crate::side::Bookmark;
use std::ops::Range;
use tracecap_analyzer::timeline::{Spot, Timeline};

/// The closest zoom.
const LEAST_SPAN_NS: i64 = 200;

impl App {
    pub(super) fn set_span(&mut self, start: i64, length: i64) {
        let (whole, length) = (self.wall_ns(), length.max(LEAST_SPAN_NS));
        self.stretch =
            (length < whole).then(|| start.clamp(0, whole - length)).map(|start| start..start + length);
    }

    /// Keeps a moment where it is on the screen.
    pub(super) fn zoom(&mut self, around: i64, factor: f64) {
        let span = self.span();
        let factor = factor.max(LEAST_SPAN_NS as f64 / (span.end - span.start) as f64);
        self.set_span(
            around - ((around - span.start) as f64 * factor) as i64,
            ((span.end - span.start) as f64 * factor) as i64,
        );
    }

    /// Shows a stretch in the middle of so many times its length.
    pub(super) fn frame(&mut self, extent: Range<i64>, times: i64) {
        let length = (extent.end - extent.start).saturating_mul(times);
        self.set_span(extent.start.midpoint(extent.end) - length / 2, length);
    }

    pub(super) fn column_of(&self, at: i64) -> i64 {
        let span = self.span();
        ((at - span.start) as f64 / (span.end - span.start) as f64 * self.columns as f64).floor() as i64
    }

    /// Puts the cursor in a column, on its worst stall if it has any.
    pub(super) fn snap(&mut self, timeline: &Timeline, column: i64) {
        let (span, columns) = (self.span(), self.columns as f64);
        let edge = |column: i64| {
            span.start + ((span.end - span.start) as f64 * column as f64 / columns).ceil() as i64
        };
        let (cell, lane) = (edge(column)..edge(column + 1), self.side().choices.spot.lane);
        let at = timeline
            .worst_in(lane, cell.clone())
            .unwrap_or(cell.start.midpoint(cell.end))
            .clamp(0, self.wall_ns() - 1);
        self.side().choices.spot.at = at;
        self.keep_in_view(at);
    }

    pub(super) fn keep_in_view(&mut self, at: i64) {
        let span = self.span();
        if !span.contains(&at) {
            self.set_span(at - (span.end - span.start) / 2, span.end - span.start);
        }
    }

    /// Chooses a spot, and opens what hides its lane.
    pub(super) fn select(&mut self, timeline: &Timeline, spot: Spot) {
        let (lane, choices) = (&timeline.lanes[spot.lane as usize], &mut self.side().choices);
        (choices.spot, choices.host) = (spot, None);
        match timeline.rank_of(spot.lane).filter(|rank| rank.is_member) {
            Some(rank) => choices.open_ranks.extend(lane.process().filter(|_| rank.lane != spot.lane)),
            None => _ = choices.open_hosts.insert(lane.host),
        }
        self.keep_in_view(spot.at);
    }

    pub(super) fn remember(&mut self) {
        let (pane, span, choices) = (self.pane, self.span(), &mut self.side().choices);
        choices.back.push(Bookmark { pane, span, spot: choices.spot, is_folded: !choices.is_unfolded });
    }

    pub(super) fn jump(&mut self, timeline: &Timeline, spot: Spot, zooms: bool) {
        self.remember();
        self.show(Pane::Timeline);
        self.side().choices.is_unfolded = true;
        if zooms {
            self.frame(timeline.extent(spot), 6);
        }
        self.select(timeline, spot);
    }
}
