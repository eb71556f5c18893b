//! The commands that move about in a run.

mod cursor;
mod mouse;
mod open;

use crate::app::{App, Target};
use crate::keys::Command;
use crate::panes::Pane;
use crate::side::{Bookmark, Row};
use mouse::time_at;
use tracecap_analyzer::timeline::{Cancel, Kind, Spot, Timeline};

impl App {
    pub fn navigate(&mut self, command: Command) {
        let Some(timeline) = self.side().timeline.clone().filter(|timeline| !timeline.lanes.is_empty())
        else {
            return;
        };
        let (timeline, spot, span) = (&*timeline, self.side().choices.spot, self.span());
        let length = span.end - span.start;
        match (command, self.pane) {
            (Command::Down(rows), _) => self.move_down(timeline, rows),
            (Command::Right(columns), Pane::Sql) => {
                let column = &mut self.side().choices.result_column;
                *column = column.saturating_add_signed(columns as isize);
            }
            (Command::Right(columns), Pane::Timeline) => {
                self.snap(timeline, self.column_of(spot.at) + columns)
            }
            (Command::Right(halves) | Command::Pan(halves), _) => {
                self.set_span(span.start + halves * length / 2, length);
                self.side().choices.spot.at += self.span().start - span.start;
            }
            (Command::Zoom(factor), _) => self.zoom(spot.at.clamp(span.start, span.end), factor),
            (Command::Wheel(at, step), _) => match self.target_at(at) {
                Some((area, _, Target::Cells(_))) => {
                    self.zoom(time_at(&span, area, at), if step < 0 { 0.6 } else { 1.6 })
                }
                _ => self.move_down(timeline, step),
            },
            (Command::WholeRun, _) => self.stretch = None,
            (Command::ZoomToItem, _) => self.frame(timeline.extent(spot), 2),
            (Command::NextItem(forwards), _) => {
                let from = timeline.item_at(spot).filter(|_| !forwards).map_or(spot.at, |item| item.start);
                let item =
                    timeline.neighbour(Spot { at: from, ..spot }, forwards, &Cancel::default(), |_| true);
                item.iter().for_each(|item| self.select(timeline, Spot { at: item.start, ..spot }));
            }
            (Command::Open, Pane::Home) => self.open_finding(timeline),
            (Command::Open, Pane::Timeline) => self.open_row(timeline),
            (Command::Open, Pane::Sql) => self.open_result(timeline),
            (Command::Fold, _) => {
                let choices = &mut self.side().choices;
                (choices.is_unfolded, choices.host) = (!choices.is_unfolded, None);
                choices.spot.lane = timeline
                    .rank_of(spot.lane)
                    .map(|rank| rank.lane)
                    .or(timeline.leads().first().copied())
                    .unwrap_or(0);
            }
            (Command::Follow, Pane::Timeline) => match timeline.follow(spot) {
                Some(next) => self.jump(timeline, next, false),
                None if timeline.item_at(spot).is_some_and(|item| matches!(item.kind, Kind::Call(_))) => {
                    self.say("This call waited for nobody.")
                }
                None => self.say("This is no wait, so it is a first cause. b goes back."),
            },
            (Command::Matching, Pane::Timeline) => match timeline.matching(spot) {
                Some(other) => self.jump(timeline, other, false),
                None => self.say("No matching call is known here."),
            },
            (Command::Back | Command::Cancel, _) => {
                if let Some(Bookmark { pane, span, spot, is_folded }) = self.side().choices.back.pop() {
                    self.show(pane);
                    self.set_span(span.start, span.end - span.start);
                    self.select(timeline, spot);
                    self.side().choices.is_unfolded = !is_folded;
                }
            }
            (Command::Evidence, _) => {
                if let Some(finding) = timeline.analysis.report.findings.get(self.side().choices.finding) {
                    self.remember();
                    self.ask(finding.evidence_sql.to_string());
                }
            }
            (Command::SearchAgain, _) if !self.last_search.trim().is_empty() => {
                self.side().choices.search = Some((self.last_search.clone(), spot));
                self.side().work.found.clear();
            }
            _ => {}
        }
    }

    fn say(&mut self, message: &str) {
        self.message = Some(message.into());
    }

    /// Returns whether a search is still under way.
    pub fn go_on_searching(&mut self) -> bool {
        let side = self.side();
        let Some((search, timeline)) = side.choices.search.clone().zip(side.timeline.clone()) else {
            return false;
        };
        let own = timeline.clone();
        let Some(&found) =
            side.work.found.get(search, move |(text, from), cancel| Some(own.search(from, &text, cancel)))
        else {
            return true;
        };
        side.choices.search = None;
        match found {
            Some(spot) => self.jump(&timeline, spot, false),
            None => self.say("No rank, host, call or cause has such a name."),
        }
        false
    }

    fn move_down(&mut self, timeline: &Timeline, rows: isize) {
        let (pane, side) = (self.pane, self.side());
        let step = |place: usize, all: usize| place.saturating_add_signed(rows).min(all.saturating_sub(1));
        match pane {
            Pane::Home => {
                side.choices.finding = step(side.choices.finding, timeline.analysis.report.findings.len())
            }
            Pane::Timeline => {
                let row = step(side.chosen_row(), side.rows.len());
                self.choose_row(timeline, row);
            }
            Pane::Sql => {
                side.choices.result_row = step(
                    side.choices.result_row,
                    side.result
                        .value()
                        .and_then(|result| result.as_ref().ok())
                        .map_or(0, |result| result.rows.len()),
                )
            }
            _ => side.choices.scroll = step(side.choices.scroll, usize::MAX),
        }
    }

    /// In a folded row, that is the rank that shows under the cursor.
    fn choose_row(&mut self, timeline: &Timeline, row: usize) {
        let at = self.side().choices.spot.at;
        let (column, side) = (self.column_of(at), self.side());
        match side.rows.get(row) {
            Some(Row::Host(host)) => side.choices.host = Some(*host),
            Some(Row::Lanes(lanes)) => {
                let shown = side
                    .work
                    .grid
                    .value()
                    .and_then(|(grid, _)| *grid.0.get(row)?.get(column as usize)?)
                    .filter(|_| lanes.len() > 1);
                (side.choices.spot.lane, side.choices.host) =
                    (shown.and_then(|(_, place)| lanes.get(place).copied()).unwrap_or(lanes[0]), None);
                if timeline.item_at(side.choices.spot).is_none_or(|item| item.stall().is_none())
                    && lanes.len() > 1
                {
                    self.snap(timeline, column);
                }
            }
            None => {}
        }
    }
}
