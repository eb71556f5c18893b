//! Finding one's way among the items: what is at a spot, what comes next, and what a wait was for.

use super::item::{Call, Item, Kind, LaneId, Spot};
use super::{Cancel, Timeline};
use crate::words::{bytes, capitalised, seconds};
use itertools::Itertools;
use std::ops::Range;

impl Timeline {
    /// The innermost item at a spot. None between items.
    pub fn item_at(&self, spot: Spot) -> Option<Item> {
        let here = self.items(spot.lane, spot.at..spot.at + 1).filter(|item| {
            item.is_drawn() && item.span().contains(&spot.at) || item.is_drawn() && item.start == spot.at
        });
        here.max_by_key(|item| (matches!(item.kind, Kind::Hold { .. }), item.start))
    }

    /// The first item to start after a spot, or the last before it, that passes a test.
    pub fn neighbour(
        &self,
        spot: Spot,
        forwards: bool,
        cancel: &Cancel,
        is_wanted: impl Fn(&Item) -> bool,
    ) -> Option<Item> {
        let sign = if forwards { 1 } else { -1 };
        let distance = |at: i64| sign * (at - spot.at);
        let nearest = |chunk: &super::tape::Chunk| {
            distance(if forwards { chunk.span.start } else { chunk.span.end }).max(0)
        };
        let chunks = self.lanes[spot.lane as usize]
            .chunks
            .iter()
            .filter(|chunk| distance(if forwards { chunk.span.end } else { chunk.span.start }) >= 0);
        let mut best: Option<Item> = None;
        for chunk in chunks.sorted_by_key(|chunk| nearest(chunk)) {
            if cancel.is_set() || best.is_some_and(|best| distance(best.start) <= nearest(chunk)) {
                break;
            }
            let found = self
                .read(chunk)
                .into_iter()
                .filter(|item| item.is_drawn() && distance(item.start) > 0 && is_wanted(item));
            best = found.chain(best).min_by_key(|item| distance(item.start));
        }
        best
    }

    /// Where a lane's longest stall in a stretch begins.
    pub fn worst_in(&self, lane: LaneId, span: Range<i64>) -> Option<i64> {
        let is_inside =
            |chunk: &&super::tape::Chunk| span.start <= chunk.span.start && chunk.span.end <= span.end;
        let (inside, at_edges): (Vec<_>, Vec<_>) = self.chunks(lane, &span).partition(is_inside);
        let edges = at_edges
            .into_iter()
            .flat_map(|chunk| self.read(chunk))
            .filter_map(|item| item.stall())
            .filter(|(stall, _)| super::item::overlap(stall, &span) > 0);
        let all = edges
            .map(|(stall, _)| (stall.end - stall.start, stall.start.max(span.start)))
            .chain(inside.iter().map(|chunk| chunk.worst));
        all.max().filter(|worst| worst.0 > 0).map(|worst| worst.1)
    }

    /// The call at the other end of the one at a spot.
    pub fn matching(&self, spot: Spot) -> Option<Spot> {
        let item = self.item_at(spot)?;
        let Kind::Call(call) = item.kind else { return None };
        let sent = || {
            self.items(spot.lane, item.start..item.start + 1).find_map(|message| match message.kind {
                Kind::Message { to, .. } if message.start == item.start => {
                    Some(Spot { lane: to, at: message.end - 1 })
                }
                _ => None,
            })
        };
        call.partner
            .map(|(lane, later)| Spot { lane, at: item.start + later })
            .filter(|other| other.lane != spot.lane || other.at != item.start)
            .or_else(sent)
    }

    /// One step from a wait towards its first cause.
    pub fn follow(&self, spot: Spot) -> Option<Spot> {
        let item = self.item_at(spot)?;
        let Kind::Call(call) = item.kind else { return None };
        if call.is_unfinished {
            let rank = self.ranks[self.lanes[spot.lane as usize].process()? as usize].rank;
            let awaited =
                *self.analysis.status.ranks.iter().find(|own| own.rank == rank)?.waits_for.first()?;
            let lane = self.lane_of_rank(awaited)?;
            return Some(Spot { lane, at: item.end.min(self.lanes[lane as usize].life.end) - 1 });
        }
        let (cause, (lane, later)) = (call.cause?, call.partner?);
        let (culprit, came) = (self.labels[cause as usize].process?, item.start + later.max(0));
        // What made the partner late lies between the last time that the two were level, and its coming.
        let before = self
            .neighbour(Spot { at: item.start, ..spot }, false, &Cancel::default(), |_| true)
            .map_or(item.start, |previous| previous.start);
        let recent = |lane| {
            self.items(
                lane,
                before.min(item.start - call.wait_ns).max(item.start - 16 * call.wait_ns)
                    ..came.max(item.start + call.wait_ns),
            )
        };
        let longest = |lane, is_wanted: &dyn Fn(&Kind) -> bool| {
            let earlier = recent(lane).filter(|other| {
                is_wanted(&other.kind)
                    && other.start < item.start + call.wait_ns
                    && (lane, other.start) != (spot.lane, item.start)
            });
            earlier.max_by_key(Item::stall_ns).map(|other| Spot { lane, at: other.start })
        };
        let is_culprit = self.lanes[lane as usize].process() == Some(culprit);
        let passed_on = (!is_culprit)
            .then(|| longest(lane, &|kind| matches!(kind, Kind::Call(other) if other.cause == Some(cause))))
            .flatten();
        let lane = if is_culprit { lane } else { self.ranks[culprit as usize].lane };
        let held =
            || longest(lane, &|kind| matches!(kind, Kind::Hold { label, .. } if *label == Some(cause)));
        let worked = || {
            let calls = recent(lane)
                .filter(|other| matches!(other.kind, Kind::Call(_)) && other.start <= came)
                .sorted_by_key(|other| other.start);
            let gap = calls
                .tuple_windows()
                .map(|(a, b)| a.end..b.start)
                .max_by_key(|gap| gap.end - gap.start)
                .filter(|gap| 2 * (gap.end - gap.start) >= call.wait_ns);
            Spot { lane, at: gap.map_or(came - 1, |gap| gap.start.midpoint(gap.end)) }
        };
        passed_on.or_else(held).or_else(|| Some(worked()))
    }

    /// The stretch that [`Self::describe`] is about.
    pub fn extent(&self, spot: Spot) -> Range<i64> {
        self.item_at(spot).map_or_else(
            || {
                let ([before, after], life) = (
                    [false, true]
                        .map(|forwards| self.neighbour(spot, forwards, &Cancel::default(), |_| true)),
                    &self.lanes[spot.lane as usize].life,
                );
                before.map_or(life.start, |item| item.end).min(spot.at)
                    ..after.map_or(life.end, |item| item.start).max(spot.at + 1)
            },
            |item| item.span(),
        )
    }

    /// A few sentences on what is at a spot.
    pub fn describe(&self, spot: Spot) -> Vec<String> {
        let (lane, extent) = (&self.lanes[spot.lane as usize], self.extent(spot));
        let (who, length) =
            (capitalised(&self.lane_name(spot.lane, true)), seconds((extent.end - extent.start) as f64));
        match self.item_at(spot).map(|item| item.kind) {
            Some(Kind::Call(call)) => self.describe_call(
                spot,
                &call,
                format!("{who}: {}, {length}", self.places[call.site as usize].label),
            ),
            Some(Kind::Hold { label: Some(label), .. }) if !lane.is_thread() => {
                vec![format!("{who}: {}, {length}", self.label(label))]
            }
            Some(Kind::Hold { activity, label: Some(label), .. }) => vec![
                format!("{who}: {} for {length}", activity.name()),
                format!("First cause: {}", self.label(label)),
            ],
            Some(_) => vec![format!("{who}: asleep for {length}")],
            None if !lane.is_thread() || !lane.life.contains(&spot.at) => {
                vec![format!("{who}: nothing here")]
            }
            None => {
                let near = extent.start.max(spot.at - 1_000_000_000)..extent.end.min(spot.at + 1_000_000_000);
                let sampled = self.items(spot.lane, near.clone()).filter_map(|item| {
                    if let Kind::Sample(function) = item.kind {
                        near.contains(&item.end).then_some(function)
                    } else {
                        None
                    }
                });
                let function = sampled
                    .counts()
                    .into_iter()
                    .max_by_key(|&(function, times)| (times, function))
                    .map(|(function, _)| format!(", mostly in {}", self.functions[function as usize]));
                vec![format!("{who}: computing for {length}{}", function.unwrap_or_default())]
            }
        }
    }

    fn describe_call(&self, spot: Spot, call: &Call, heading: String) -> Vec<String> {
        let number = |name: &str, value: Option<i32>| {
            value.map(|value| if value < 0 { format!("any {name}") } else { format!("{name} {value}") })
        };
        let arguments = [
            (call.bytes > 0).then(|| bytes(call.bytes as f64)),
            number("peer", call.peer),
            number("tag", call.tag),
            call.is_unfinished.then(|| "never returned".into()),
        ];
        let waited = call.cause.map(|cause| {
            format!("Waited {}. First cause: {}", seconds(call.wait_ns as f64), self.label(cause))
        });
        let matching = self.matching(spot).map(|other| {
            let call = self
                .items(other.lane, other.at..other.at + 1)
                .filter(|item| item.start <= other.at)
                .filter_map(|item| if let Kind::Call(call) = item.kind { Some(call) } else { None })
                .last();
            format!(
                "Matches {} on {}",
                call.map_or("a call", |call| &self.places[call.site as usize].label),
                self.lane_name(other.lane, true)
            )
        });
        let source = self.places[call.site as usize].source_line().map(|line| format!("> {line}"));
        [Some([Some(heading)].into_iter().chain(arguments).flatten().join(", ")), waited, matching, source]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The next thing after a spot whose name holds `text`: a rank, a host, a call or a cause.
    pub fn search(&self, from: Spot, text: &str, cancel: &Cancel) -> Option<Spot> {
        let text = text.trim().to_lowercase();
        let has = |name: &str| name.to_lowercase().contains(&text);
        let rank =
            text.trim_start_matches("rank").trim().parse().ok().and_then(|rank| self.lane_of_rank(rank));
        let host = || {
            self.ranks
                .iter()
                .map(|rank| rank.lane)
                .find(|&lane| self.hosts[self.lanes[lane as usize].host].to_lowercase() == text)
        };
        if let Some(lane) = rank.or_else(host) {
            return Some(Spot { lane, ..from });
        }
        let sites =
            self.places.iter().map(|place| has(&place.function) || has(&place.call_site)).collect_vec();
        let labels = (0..self.labels.len() as u32).map(|label| has(&self.label(label))).collect_vec();
        let is_wanted = |item: &Item| match item.kind {
            Kind::Call(call) => sites[call.site as usize],
            Kind::Hold { label, .. } => label.is_some_and(|label| labels[label as usize]),
            _ => false,
        };
        let later = (from.lane + 1..self.lanes.len() as LaneId)
            .chain(0..=from.lane)
            .map(|lane| Spot { lane, at: -1 });
        let mut starts =
            [from].into_iter().chain(later).filter(|_| sites.contains(&true) || labels.contains(&true));
        starts.find_map(|start| {
            Some(Spot { at: self.neighbour(start, true, cancel, is_wanted)?.start, ..start })
        })
    }
}
