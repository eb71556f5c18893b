//! What Enter does to a row, a finding and a query's result.

use crate::app::App;
use crate::panes::Pane;
use crate::side::Row;
use tracecap_analyzer::timeline::{LaneKind, Spot, Timeline, Topic};

/// The columns of a result that may name its row's rank, best first.
const RANK_COLUMNS: [&str; 4] = ["rank", "src_rank", "last_rank", "blamed_rank"];

impl App {
    pub(super) fn open_row(&mut self, timeline: &Timeline) {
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
    pub(super) fn open_finding(&mut self, timeline: &Timeline) {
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

    pub(super) fn open_result(&mut self, timeline: &Timeline) {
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
}
