//! The commands that move about in a run.

use crate::app::{App, Target};
use crate::keys::Command;
use crate::panes::Pane;
use crate::side::{Bookmark, Row};
use ratatui::layout::{Position, Rect};
use std::ops::Range;
use tracecap_analyzer::timeline::{Cancel, Kind, LaneKind, Spot, Timeline, Topic};

/// The closest zoom.
const LEAST_SPAN_NS: i64 = 200;
/// The columns of a result that may name its row's rank, best first.
const RANK_COLUMNS: [&str; 4] = ["rank", "src_rank", "last_rank", "blamed_rank"];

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

    fn set_span(&mut self, start: i64, length: i64) {
        let (whole, length) = (self.wall_ns(), length.max(LEAST_SPAN_NS));
        self.stretch =
            (length < whole).then(|| start.clamp(0, whole - length)).map(|start| start..start + length);
    }

    /// Keeps a moment where it is on the screen.
    fn zoom(&mut self, around: i64, factor: f64) {
        let span = self.span();
        let factor = factor.max(LEAST_SPAN_NS as f64 / (span.end - span.start) as f64);
        self.set_span(
            around - ((around - span.start) as f64 * factor) as i64,
            ((span.end - span.start) as f64 * factor) as i64,
        );
    }

    /// Shows a stretch in the middle of so many times its length.
    fn frame(&mut self, extent: Range<i64>, times: i64) {
        let length = (extent.end - extent.start).saturating_mul(times);
        self.set_span(extent.start.midpoint(extent.end) - length / 2, length);
    }

    fn column_of(&self, at: i64) -> i64 {
        let span = self.span();
        ((at - span.start) as f64 / (span.end - span.start) as f64 * self.columns as f64).floor() as i64
    }

    /// Puts the cursor in a column, on its worst stall if it has any.
    fn snap(&mut self, timeline: &Timeline, column: i64) {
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

    fn keep_in_view(&mut self, at: i64) {
        let span = self.span();
        if !span.contains(&at) {
            self.set_span(at - (span.end - span.start) / 2, span.end - span.start);
        }
    }

    /// Chooses a spot, and opens what hides its lane.
    fn select(&mut self, timeline: &Timeline, spot: Spot) {
        let (lane, choices) = (&timeline.lanes[spot.lane as usize], &mut self.side().choices);
        (choices.spot, choices.host) = (spot, None);
        match timeline.rank_of(spot.lane).filter(|rank| rank.is_member) {
            Some(rank) => choices.open_ranks.extend(lane.process().filter(|_| rank.lane != spot.lane)),
            None => _ = choices.open_hosts.insert(lane.host),
        }
        self.keep_in_view(spot.at);
    }

    fn remember(&mut self) {
        let (pane, span, choices) = (self.pane, self.span(), &mut self.side().choices);
        choices.back.push(Bookmark { pane, span, spot: choices.spot, is_folded: !choices.is_unfolded });
    }

    fn jump(&mut self, timeline: &Timeline, spot: Spot, zooms: bool) {
        self.remember();
        self.show(Pane::Timeline);
        self.side().choices.is_unfolded = true;
        if zooms {
            self.frame(timeline.extent(spot), 6);
        }
        self.select(timeline, spot);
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

    fn open_row(&mut self, timeline: &Timeline) {
        let row = self.side().chosen_row();
        let is_folded = !self.side().rows.iter().any(|row| matches!(row, Row::Host(_)));
        self.choose_row(timeline, row);
        let choices = &mut self.side().choices;
        let lane = &timeline.lanes[choices.spot.lane as usize];
        choices.is_unfolded = true;
        match (choices.host, lane.kind) {
            _ if is_folded => {}
            (Some(host), _) => _ = choices.open_hosts.remove(&host) || choices.open_hosts.insert(host),
            (_, LaneKind::Cpu(_)) => {}
            (_, LaneKind::Thread { process, .. } | LaneKind::Transport { process }) => {
                _ = choices.open_ranks.remove(&process) || choices.open_ranks.insert(process);
                choices.spot.lane = timeline.ranks[process as usize].lane;
            }
        }
    }

    /// A cause with a chart of its own opens on that, with the timeline's cursor on the worst stall.
    fn open_finding(&mut self, timeline: &Timeline) {
        let index = self.side().choices.finding;
        let Some(finding) = timeline.analysis.report.findings.get(index) else {
            return self.show(Pane::Timeline);
        };
        let topic = Topic::of_cause(&finding.cause);
        self.jump(timeline, timeline.worst[index], topic.is_none() && !finding.stopped_job);
        if let Some(topic) = topic {
            (self.pane, self.stretch) = (Pane::Chart(topic), None);
        }
    }

    fn open_result(&mut self, timeline: &Timeline) {
        let side = self.side();
        let Some((result, row)) = side
            .result
            .value()
            .and_then(|result| result.as_ref().ok())
            .and_then(|result| Some((result, result.rows.get(side.choices.result_row)?)))
        else {
            return;
        };
        let numbers = || {
            result.columns.iter().zip(row).filter_map(|(name, cell)| Some((name, cell.parse::<i64>().ok()?)))
        };
        let at = numbers()
            .filter(|(name, _)| name.ends_with("_ns"))
            .map(|(_, ns)| ns.saturating_sub(timeline.start_ns))
            .find(|at| (0..=timeline.wall_ns).contains(at));
        let rank = RANK_COLUMNS.iter().find_map(|wanted| numbers().find(|(name, _)| name == wanted));
        let lane =
            rank.and_then(|(_, rank)| timeline.lane_of_rank(rank as i32)).unwrap_or(side.choices.spot.lane);
        match at {
            Some(at) => self.jump(timeline, Spot { lane, at }, true),
            None => self.say("This row has no moment. Select a column such as start_ns."),
        }
    }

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

fn time_at(span: &Range<i64>, area: Rect, at: Position) -> i64 {
    span.start
        + ((span.end - span.start) as f64 * (f64::from(at.x - area.x) + 0.5) / f64::from(area.width)) as i64
}
