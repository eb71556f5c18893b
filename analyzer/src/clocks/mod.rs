//! One clock for a job on several hosts.
//!
//! A first replay, on clocks that are only aligned at `MPI_Init`, gathers [`evidence`]. The [`fit`] to it is kept in
//! the archive, under a name that changes with the files that it was made from.

pub mod evidence;
mod fit;

use crate::derived::Sinks;
use crate::job::Job;
use crate::{Scope, replay};
use evidence::{Evidence, Passage};
use foldhash::HashMap;
use tracecap_schemas::archive::layout;
use tracecap_schemas::tables::{ClockPiece, Connection};
use tracecap_schemas::{Archive, Row, files};

/// Hosts leave `MPI_Init` closer together than this, unless their clocks differ.
const SAME_START_NS: i64 = 1_000_000_000;

pub fn pieces(archive: &Archive, job: &mut Job) -> Vec<ClockPiece> {
    if job.clock_hosts.len() < 2 {
        return Vec::new();
    }
    let saved = layout::file(&archive.path, ClockPiece::TABLE, &format!("{:016x}", archive.fingerprint()));
    let read = || {
        anyhow::ensure!(archive.is_fresh(&saved));
        files::verify(&saved).and_then(|()| files::read_rows(&saved)?.collect::<anyhow::Result<Vec<_>>>())
    };
    read().map(|batches| batches.concat()).unwrap_or_else(|_| {
        let pieces = estimate(archive, job);
        // Saving is only to spare the next reader the work.
        if !archive.live && archive.damage().is_empty() {
            let stale = layout::list(&archive.path.join(ClockPiece::TABLE.name), "parquet");
            stale.iter().for_each(|file| drop(std::fs::remove_file(file)));
            let _ = files::write_rows(saved.clone(), pieces.clone());
        }
        pieces
    })
}

/// Each host's offset by when it left `MPI_Init`.
fn rough_offsets(job: &Job) -> Vec<i64> {
    let mut offsets = vec![None; job.clock_hosts.len()];
    offsets[0] = Some(0);
    for launch in &job.launches {
        let starts = || {
            launch
                .processes
                .clone()
                .filter_map(|process| Some((job.host_id(process), job[process].initialised_ns?)))
        };
        let known = starts().find_map(|(host, ns)| Some(ns.saturating_add(offsets[host]?)));
        for (host, ns) in starts() {
            let offset = known
                .map(|known| known.saturating_sub(ns))
                .filter(|offset| offset.saturating_abs() > SAME_START_NS);
            offsets[host].get_or_insert(offset.unwrap_or(0));
        }
    }
    offsets.into_iter().map(|offset| offset.unwrap_or(0)).collect()
}

fn estimate(archive: &Archive, job: &mut Job) -> Vec<ClockPiece> {
    let rough = rough_offsets(job);
    let whole = |(host, &offset_ns): (&tracecap_schemas::Text, _)| ClockPiece {
        host: host.clone(),
        to_ns: i64::MAX,
        offset_ns,
        ..Default::default()
    };
    job.set_clocks(job.clock_hosts.iter().zip(&rough).map(whole).collect());
    let mut sinks = Sinks { evidence: Some(Evidence::new(job)), ..Sinks::default() };
    replay::run(archive, job, &Scope::everything(job), &mut sinks);
    let mut evidence = sinks.evidence.take().expect("it was put there above");
    add_handshakes(job, &mut evidence);

    let (count, piece_ns) = (evidence.pieces, evidence.piece_ns);
    // Without evidence, a host keeps its own wall clock.
    let usual: Vec<_> = rough.iter().map(|&offset| -offset as f64).collect();
    let fitted = fit::fit(&evidence.finish(), &usual, count, piece_ns as f64);
    let mut pieces = Vec::new();
    for ((host, rough), offsets) in job.clock_hosts.iter().zip(rough).zip(fitted) {
        let own_time =
            |knot: usize| job.start_ns.saturating_sub(rough).saturating_add(knot as i64 * piece_ns);
        pieces.extend(offsets.knots.windows(2).enumerate().map(|(piece, ends)| ClockPiece {
            host: host.clone(),
            from_ns: if piece == 0 { 0 } else { own_time(piece) },
            to_ns: if piece + 1 == count { i64::MAX } else { own_time(piece + 1) },
            anchor_ns: own_time(piece),
            offset_ns: rough.saturating_add(ends[0].round() as i64),
            drift: (ends[1] - ends[0]) / piece_ns as f64,
            error_ns: offsets.error_ns.map(|error| error.ceil() as i64),
        }));
    }
    pieces
}

/// A connection's request and its reply are messages too, also in a program without MPI.
fn add_handshakes(job: &Job, evidence: &mut Evidence) {
    let hosts: HashMap<_, _> = job.clock_hosts.iter().zip(0..).collect();
    let mut add = |from: &Connection, sent: Option<i64>, to: &Connection, arrived: Option<i64>| {
        let time = |end: &Connection, ns: Option<i64>| Some(job.time(job.id(end.process)?, ns?));
        if let Some((sent, arrived)) = time(from, sent).zip(time(to, arrived))
            && let Some((&a, &b)) = hosts.get(&from.host).zip(hosts.get(&to.host))
        {
            evidence.add(a, b, Passage { sent, arrived });
        }
    };
    for (active, passive) in
        job.transport.network.pairs().filter(|(_, passive)| *passive.role == *Connection::ACCEPT)
    {
        if *active.transport == *Connection::RDMA_CM {
            add(active, active.requested_ns, passive, passive.requested_ns);
            add(passive, passive.accepted_ns, active, active.established_ns);
        } else {
            add(active, active.requested_ns, passive, passive.accepted_ns);
        }
    }
}
