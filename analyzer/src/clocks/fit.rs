//! Fits each host's offset, as a line with as few bends as causality allows.
//!
//! What a host receives bounds its offset from below, and what it sends bounds it from above. The line goes through
//! the middle of the gap, and half the gap's width is its error.

use super::evidence::{HostId, Passage};
use std::collections::VecDeque;
use std::ops::Range;

/// No working clock drifts faster.
const MAX_DRIFT: f64 = 1e-3;
const MAX_SWEEPS: usize = 100;

/// A host's offset at the ends of the pieces.
#[derive(Clone)]
pub struct Offsets {
    pub knots: Vec<f64>,
    piece_ns: f64,
    pub error_ns: Option<f64>,
}

impl Offsets {
    fn piece(&self, time: f64) -> usize {
        ((time / self.piece_ns) as usize).min(self.knots.len() - 2)
    }

    fn at(&self, time: i64) -> f64 {
        let piece = self.piece(time as f64);
        self.knots[piece]
            + (self.knots[piece + 1] - self.knots[piece]) * (time as f64 / self.piece_ns - piece as f64)
    }

    fn shift(&mut self, time: i64, by: f64) {
        let piece = self.piece(time as f64);
        self.knots[piece..piece + 2].iter_mut().for_each(|knot| *knot += by);
    }
}

#[derive(Clone, Copy)]
struct Line {
    offset: f64,
    drift: f64,
}

/// Times, each with a bound on the offset there.
#[derive(Default)]
struct Bounds {
    lower: Vec<(f64, f64)>,
    upper: Vec<(f64, f64)>,
}

impl Bounds {
    /// The offsets at time zero that a line with this drift may have.
    fn gap(&self, drift: f64) -> Range<f64> {
        let level = |&(time, bound): &(f64, f64)| bound - drift * time;
        self.lower.iter().map(level).fold(f64::NEG_INFINITY, f64::max)
            ..self.upper.iter().map(level).fold(f64::INFINITY, f64::min)
    }

    fn width(&self, drift: f64) -> f64 {
        self.gap(drift).end - self.gap(drift).start
    }

    /// The best line, and the width of the band around it that holds the truth.
    /// With bounds on one side only, `usual` is moved just enough.
    fn line(&self, usual: Line) -> (Line, Option<f64>) {
        if self.lower.is_empty() || self.upper.is_empty() {
            let gap = self.gap(usual.drift);
            return (Line { offset: usual.offset.max(gap.start + 1.0).min(gap.end - 1.0), ..usual }, None);
        }
        // A clock that no passage contradicts is left as it is.
        let gap = self.gap(usual.drift);
        if gap.contains(&usual.offset) {
            return (usual, Some(2.0 * (usual.offset - gap.start).max(gap.end - usual.offset)));
        }
        let (mut low, mut high) = (-MAX_DRIFT, MAX_DRIFT);
        for _ in 0..60 {
            let (a, b) = (low + (high - low) / 3.0, high - (high - low) / 3.0);
            if self.width(a) < self.width(b) { low = a } else { high = b }
        }
        // Where the traffic does not pin the drift down, the least change that fits is taken.
        if low.abs() > 0.99 * MAX_DRIFT {
            let mut short = usual.drift;
            for _ in 0..40 {
                let middle = short.midpoint(low);
                if self.width(middle) > 0.0 { low = middle } else { short = middle }
            }
        }
        let gap = self.gap(low);
        (Line { offset: gap.start.midpoint(gap.end), drift: low }, Some(gap.end - gap.start))
    }

    /// Gives each of `pieces` a line, and returns the widest gap.
    fn bend(self, pieces: Range<usize>, usual: Line, piece_ns: f64, lines: &mut [Line]) -> Option<f64> {
        let (line, width) = self.line(usual);
        if pieces.len() == 1 || width.is_none_or(|width| width >= 0.0) {
            lines[pieces].fill(line);
            return width.map(f64::abs);
        }
        let middle = pieces.start.midpoint(pieces.end);
        let split = |bounds: Vec<(f64, f64)>| {
            bounds.into_iter().partition(|bound| bound.0 < middle as f64 * piece_ns)
        };
        let ((lower, later_lower), (upper, later_upper)) = (split(self.lower), split(self.upper));
        let first = Self { lower, upper }.bend(pieces.start..middle, line, piece_ns, lines);
        let second =
            Self { lower: later_lower, upper: later_upper }.bend(middle..pieces.end, line, piece_ns, lines);
        first.into_iter().chain(second).reduce(f64::max).or(width.map(f64::abs))
    }
}

/// Host 0 sets the time. `usual` is each host's offset where nothing speaks against it.
pub fn fit(
    passages: &[(HostId, HostId, Passage)],
    usual: &[f64],
    pieces: usize,
    piece_ns: f64,
) -> Vec<Offsets> {
    let mut own = vec![Vec::new(); usual.len()];
    for entry @ &(from, to, _) in passages {
        own[from].push(entry);
        own[to].push(entry);
    }
    let mut fitted: Vec<Option<Offsets>> = vec![None; usual.len()];
    let mut queued = vec![false; usual.len()];
    for root in 0..usual.len() {
        let mut queue: VecDeque<_> =
            (!std::mem::replace(&mut queued[root], true)).then_some(root).into_iter().collect();
        while let Some(host) = queue.pop_front() {
            let (mut bounds, mut inherited) = (Bounds::default(), None::<f64>);
            for &&(from, to, Passage { sent, arrived }) in &own[host] {
                let (other, delay) = (from + to - host, (arrived - sent) as f64);
                match &fitted[other] {
                    Some(sender) if host == to => {
                        bounds.lower.push((arrived as f64, sender.at(sent) - delay))
                    }
                    Some(receiver) => bounds.upper.push((sent as f64, receiver.at(arrived) + delay)),
                    None => queue.extend((!std::mem::replace(&mut queued[other], true)).then_some(other)),
                }
                inherited =
                    fitted[other].iter().filter_map(|other| other.error_ns).chain(inherited).reduce(f64::max);
            }
            let mut lines = vec![Line { offset: usual[host], drift: 0.0 }; pieces];
            let width = bounds.bend(0..pieces, lines[0], piece_ns, &mut lines);
            let at =
                |piece: usize, knot: usize| lines[piece].offset + lines[piece].drift * knot as f64 * piece_ns;
            let knots = (0..=pieces)
                .map(|knot| at(knot.saturating_sub(1), knot).midpoint(at(knot.min(pieces - 1), knot)));
            let error_ns = if host == 0 {
                Some(0.0)
            } else {
                width.zip(inherited).map(|(width, error)| width / 2.0 + error)
            };
            fitted[host] = Some(Offsets { knots: knots.collect(), piece_ns, error_ns });
        }
    }
    let mut fitted: Vec<_> = fitted.into_iter().flatten().collect();
    relax(passages, &mut fitted);
    fitted
}

/// Hosts are fitted one by one, and lines joined at bends. This mends what either has made early.
fn relax(passages: &[(HostId, HostId, Passage)], hosts: &mut [Offsets]) {
    let mut moved = vec![0.0f64; hosts.len()];
    for _ in 0..MAX_SWEEPS {
        let mut is_causal = true;
        for &(from, to, Passage { sent, arrived }) in passages {
            let early = hosts[from].at(sent) - hosts[to].at(arrived) - (arrived - sent) as f64;
            if early > -2.0 {
                // With room for rounding.
                let by = early + 4.0;
                if to == 0 {
                    hosts[from].shift(sent, -by)
                } else {
                    hosts[to].shift(arrived, by)
                }
                let host = if to == 0 { from } else { to };
                (moved[host], is_causal) = (moved[host].max(by), false);
            }
        }
        if is_causal {
            break;
        }
    }
    hosts
        .iter_mut()
        .zip(moved)
        .for_each(|(host, moved)| host.error_ns = host.error_ns.map(|error| error + moved));
}
