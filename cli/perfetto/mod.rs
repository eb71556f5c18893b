//! A timeline as a Perfetto trace: a track for each thread, CPU and rank's transport, below one for each host.

mod proto;

use prost::Message;
use proto::*;
use std::collections::BTreeSet;
use std::io::{Result, Write};
use std::ops::Range;
use tracecap_analyzer::timeline::{Call, Item, Kind, LaneId, LaneKind, Timeline};

struct Exporter<'a, W> {
    timeline: &'a Timeline,
    span: Range<i64>,
    lanes: BTreeSet<LaneId>,
    out: W,
    bytes: Vec<u8>,
    flows: u64,
}

fn host_track(host: usize) -> u64 {
    1 << 62 | host as u64
}

/// Slices on one track must nest, so those of a lane that overlap go on further levels.
fn lane_track(lane: LaneId, level: usize) -> u64 {
    (level as u64) << 32 | (u64::from(lane) + 1)
}

/// `leads` are the ranks' own lanes.
pub fn write(timeline: &Timeline, leads: &[LaneId], span: Range<i64>, out: impl Write) -> Result<()> {
    let lane = |id: &LaneId| &timeline.lanes[*id as usize];
    let (hosts, processes): (BTreeSet<_>, BTreeSet<_>) =
        leads.iter().map(lane).map(|lane| (lane.host, lane.process())).unzip();
    let is_wanted = |id: &LaneId| {
        processes.contains(&lane(id).process())
            || lane(id).process().is_none() && hosts.contains(&lane(id).host)
    };
    let lanes = (0..timeline.lanes.len() as LaneId).filter(is_wanted).collect();
    let mut exporter = Exporter { timeline, span, lanes, out, bytes: Vec::new(), flows: 0 };
    for &host in &hosts {
        exporter.track(Track {
            id: host_track(host),
            name: timeline.hosts[host].to_string(),
            parent: None,
            child_ordering: EXPLICIT,
            place: 0,
        })?;
    }
    let lanes = exporter.lanes.clone();
    lanes.iter().try_for_each(|&lane| exporter.describe(lane, 0))?;
    lanes.iter().try_for_each(|&lane| exporter.lane(lane))?;
    exporter.out.flush()
}

impl<W: Write> Exporter<'_, W> {
    fn packet(&mut self, packet: Packet) -> Result<()> {
        self.bytes.clear();
        Trace { packet: Some(Packet { sequence: 1, ..packet }) }.encode(&mut self.bytes)?;
        self.out.write_all(&self.bytes)
    }

    fn track(&mut self, track: Track) -> Result<()> {
        self.packet(Packet { track: Some(track), ..Packet::default() })
    }

    fn describe(&mut self, id: LaneId, level: usize) -> Result<()> {
        let (lane, is_lead) = (
            &self.timeline.lanes[id as usize],
            self.timeline.rank_of(id).is_some_and(|rank| rank.lane == id),
        );
        let place = match lane.kind {
            LaneKind::Thread { process, .. } | LaneKind::Transport { process } => {
                2 * process as i32 + i32::from(!is_lead)
            }
            LaneKind::Cpu(cpu) => (1 << 30) | cpu,
        };
        self.track(Track {
            id: lane_track(id, level),
            name: self.timeline.lane_name(id, true),
            parent: Some(host_track(lane.host)),
            child_ordering: 0,
            place,
        })
    }

    /// Times count from the start of the run.
    fn event(&mut self, at: i64, event: Event) -> Result<()> {
        self.packet(Packet {
            timestamp: Some(at.clamp(self.span.start, self.span.end) as u64),
            event: Some(event),
            ..Packet::default()
        })
    }

    fn end(&mut self, track: u64, at: i64) -> Result<()> {
        self.event(at, Event { kind: END, track, ..Event::default() })
    }

    fn slice(&mut self, track: u64, span: Range<i64>, name: String) -> Result<()> {
        self.event(span.start, Event { kind: BEGIN, track, name, ..Event::default() })?;
        self.end(track, span.end)
    }

    fn lane(&mut self, lane: LaneId) -> Result<()> {
        let (timeline, track, mut call_end, mut level_ends) =
            (self.timeline, lane_track(lane, 0), None, vec![i64::MIN]);
        for item in timeline.items(lane, self.span.clone()) {
            if matches!(item.kind, Kind::Call(_) | Kind::Hold { in_call: false, .. }) {
                call_end.take().map_or(Ok(()), |end| self.end(track, end))?;
            }
            match item.kind {
                Kind::Call(call) => {
                    self.begin_call(track, &item, &call)?;
                    call_end = Some(item.end);
                }
                Kind::Hold { activity, label, .. } if timeline.lanes[lane as usize].is_thread() => {
                    self.slice(
                        track,
                        item.span(),
                        label.map_or("asleep".into(), |label| {
                            format!("{}: {}", activity.name(), timeline.label(label))
                        }),
                    )?;
                }
                Kind::Hold { label: Some(label), .. } => {
                    let level =
                        level_ends.iter().position(|&end| end <= item.start).unwrap_or(level_ends.len());
                    if level == level_ends.len() {
                        level_ends.push(0);
                        self.describe(lane, level)?;
                    }
                    level_ends[level] = item.end;
                    self.slice(lane_track(lane, level), item.span(), timeline.label(label))?;
                }
                Kind::Message { to, bytes, tag }
                    if self.lanes.contains(&to)
                        && self.span.start <= item.start
                        && item.end <= self.span.end =>
                {
                    self.flows += 1;
                    let annotations = numbers([("bytes", Some(bytes)), ("tag", Some(tag.into()))]);
                    self.event(
                        item.start,
                        Event {
                            kind: INSTANT,
                            track,
                            name: "send".into(),
                            flow: Some(self.flows),
                            annotations,
                            ending_flow: None,
                        },
                    )?;
                    self.event(
                        item.end,
                        Event {
                            kind: INSTANT,
                            track: lane_track(to, 0),
                            name: "receive".into(),
                            ending_flow: Some(self.flows),
                            ..Event::default()
                        },
                    )?;
                }
                _ => {}
            }
        }
        call_end.map_or(Ok(()), |end| self.end(track, end))
    }

    fn begin_call(&mut self, track: u64, item: &Item, call: &Call) -> Result<()> {
        let place = &self.timeline.places[call.site as usize];
        let mut annotations = numbers([
            ("bytes", Some(call.bytes).filter(|&bytes| bytes > 0)),
            ("peer", call.peer.map(Into::into)),
            ("tag", call.tag.map(Into::into)),
        ]);
        annotations.push(Annotation {
            name: "call_site".into(),
            text: Some(place.call_site.to_string()),
            number: None,
        });
        self.event(
            item.start,
            Event { kind: BEGIN, track, name: place.function.to_string(), annotations, ..Event::default() },
        )?;
        match call.cause.filter(|_| item.start + call.wait_ns > self.span.start) {
            Some(cause) => self.slice(
                track,
                item.start..item.start + call.wait_ns,
                format!("waiting: {}", self.timeline.label(cause)),
            ),
            None => Ok(()),
        }
    }
}

fn numbers<const N: usize>(pairs: [(&str, Option<i64>); N]) -> Vec<Annotation> {
    pairs
        .into_iter()
        .filter(|pair| pair.1.is_some())
        .map(|(name, number)| Annotation { name: name.into(), number, text: None })
        .collect()
}
