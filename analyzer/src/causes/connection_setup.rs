//! Slow or one-at-a-time connects, late accepts, a full backlog.

use super::{Case, Cause, Description, Hold, Stretch};
use crate::job::Job;
use crate::timeline::Activity;
use crate::words::{bytes, count, seconds};
use itertools::Itertools;
use std::ops::Range;
use tracecap_schemas::tables::Connection;

pub const CAUSE: Cause = Cause {
    name: "connection-setup",
    stretches,
    describe,
    cleared: |case| case.cleared("connecting").filter(|_| !setups(case.job).is_empty()),
    remark,
    drawn_as: Activity::Connecting,
    ..Cause::BASE
};

/// Inside a cluster, a connect takes about a millisecond or less. One that takes this long is slow in any run.
const SLOW_NS: i64 = 10_000_000;
const PHASES: [&str; 3] = ["resolving", "request to accept", "accept to established"];

/// A connection that was made, on the job's clock.
struct Setup<'a> {
    active: &'a Connection,
    passive: Option<&'a Connection>,
    span: Range<i64>,
    phases: [i64; 3],
}

fn setups(job: &Job) -> Vec<Setup<'_>> {
    let time = |end: &Connection, ns: Option<i64>| Some(job.time(job.id(end.process)?, ns?));
    let setup = |(active, passive): (&Connection, Option<&Connection>)| {
        let requested = time(active, active.requested_ns)
            .filter(|_| *active.role == *Connection::CONNECT && !active.seen_late)?;
        let (start, end) =
            (time(active, active.resolving_ns).unwrap_or(requested), time(active, active.established_ns)?);
        let accepted = passive
            .and_then(|passive| time(passive, passive.accepted_ns))
            .map_or(end, |accepted| accepted.clamp(requested, end.max(requested)));
        Some((start..end, [requested - start, accepted - requested, end - accepted]))
    };
    let connections = job.transport.network.connections();
    let made = connections.filter_map(|(active, passive)| {
        setup((active, passive)).map(|(span, phases)| Setup { active, passive, span, phases })
    });
    made.sorted_by_key(|setup| setup.span.start).collect()
}

/// Both ends' main threads wait for a connection, if they need it. One that sleeps at the accepting end is why it
/// is slow, and no victim.
fn stretches(job: &Job) -> Vec<Stretch> {
    let stretch = |end: &Connection, span: &Range<i64>, hold| {
        job.id(end.process).map(|process| Stretch {
            process,
            tid: job[process].pid,
            span: span.clone(),
            detail: None,
            hold,
        })
    };
    let ends = |Setup { active, passive, span, .. }| {
        let has_mpi = job.id(active.process).is_some_and(|process| job[process].mpi_library.is_some());
        let hold = if has_mpi { Hold::InCallsOrAsleep } else { Hold::Always };
        [stretch(active, &span, hold), passive.and_then(|passive| stretch(passive, &span, Hold::InCalls))]
    };
    setups(job).into_iter().flat_map(ends).flatten().collect()
}

fn median(values: impl Iterator<Item = i64>) -> i64 {
    let values = values.sorted().collect_vec();
    values.get(values.len() / 2).copied().unwrap_or(0)
}

fn remark(job: &Job) -> Option<String> {
    let setups = setups(job).into_iter().filter(|setup| setup.passive.is_some()).collect_vec();
    let usual = median(setups.iter().map(|setup| setup.span.end - setup.span.start));
    let times = (count(setups.len(), "connect"), seconds(usual as f64));
    (usual > SLOW_NS).then(|| format!("The median of {} is {}, and in a cluster it should be about 1 ms. That will hurt with more ranks.", times.0, times.1))
}

fn describe(case: &Case) -> Description {
    let (job, mut setups) = (case.job, setups(case.job));
    // A rank's quick connections to its launcher would only blur the figures.
    let slowest =
        setups.iter().map(|setup| (setup.span.end - setup.span.start, &setup.active.transport)).max();
    let (longest, transport) = slowest.map(|(ns, transport)| (ns, transport.clone())).unwrap_or_default();
    setups.retain(|setup| {
        setup.active.transport == transport
            && (setup.passive.is_some() || 10 * (setup.span.end - setup.span.start) >= longest)
    });
    let phases = [0, 1, 2].map(|phase| setups.iter().map(|setup| setup.phases[phase]).sum::<i64>());
    let worst_phase = phases.iter().position_max().unwrap_or(0);
    let worst = setups
        .iter()
        .max_by_key(|setup| setup.phases[worst_phase])
        .map(|setup| setup.active)
        .cloned()
        .unwrap_or_default();
    let changes = setups.iter().flat_map(|setup| [(setup.span.start, 1), (setup.span.end, -1)]).sorted();
    let in_flight = changes
        .scan(0, |open, (_, change)| {
            Some(*{
                *open += change;
                open
            })
        })
        .max()
        .unwrap_or(0);
    let gap = median(setups.iter().tuple_windows().map(|(a, b)| (b.span.start - a.span.end).max(0)));
    let mean = |ns: i64| seconds(ns as f64 / setups.len().max(1) as f64);
    let split = PHASES
        .iter()
        .zip(phases)
        .filter(|(_, ns)| *ns > 0)
        .map(|(name, ns)| format!("{name} {}", mean(ns)))
        .join(", ");
    let pace = match (setups.len(), in_flight) {
        (1, _) => String::new(),
        (_, 1) => format!(" They were made one at a time, {} apart.", seconds(gap as f64)),
        _ => format!(" At most {in_flight} were under way at once."),
    };
    let triggers = setups.iter().filter(|setup| setup.active.mpi_function.is_some());
    let trigger =
        triggers.counts_by(|setup| (&setup.active.mpi_function, setup.active.code, setup.active.mpi_bytes));
    let trigger =
        trigger.into_iter().max_by_key(|(key, times)| (*times, *key)).map(|((function, code, size), _)| {
            let size = size.map(|size| format!(", with {}", bytes(size as f64))).unwrap_or_default();
            format!(" They were set off by {}{size}.", job.transport.place(function, code))
        });
    let overflows: i64 =
        job.transport.growth("tcp", |name| name == "ListenOverflows").iter().map(|(_, grew)| grew).sum();
    let is_backlog = overflows > 0 && worst.retransmits != Some(0) && *worst.transport == *Connection::TCP;
    let backlog = if is_backlog {
        format!(" A listen queue overflowed {}.", count(overflows, "time"))
    } else {
        String::new()
    };
    let up_front = match case.process().mpi_library.as_deref() {
        Some(library) if library.starts_with("Open MPI") => {
            "Connect up front with OMPI_MCA_mpi_preconnect_all=1, and start the connects together."
        }
        Some(_) => {
            "Connect up front: exchange an empty message with every peer at once, with non-blocking calls."
        }
        None => "Start the connects together and early, and keep the connections.",
    };
    let (advice, admin_advice) = if is_backlog {
        (
            "Accept sooner, or give listen() a larger backlog.",
            "Raise net.core.somaxconn if the backlog is at that limit.".into(),
        )
    } else {
        let device = worst.device.as_deref().unwrap_or("the adapter");
        (
            up_front,
            format!(
                "Check the driver and firmware of {device}, and the path to {}.",
                worst.remote_address.as_deref().unwrap_or("the peer")
            ),
        )
    };
    Description {
        culprit: Some(
            format!(
                "{}, {}",
                PHASES[worst_phase],
                worst.remote_address.as_deref().unwrap_or("an unknown peer")
            )
            .into(),
        ),
        summary: format!(
            "{} waited for {} over {}, each taking {} where about 1 ms is normal ({split}).{pace}{}{backlog}",
            case.who(),
            count(setups.len(), "connect"),
            worst.transport,
            mean(phases.iter().sum()),
            trigger.unwrap_or_default()
        ),
        advice: advice.into(),
        admin_advice: Some(admin_advice),
        evidence_sql:
            "SELECT rank, peer_rank, transport, remote_address, mpi_function, mpi_bytes, requested_ns, \
            established_ns - coalesce(resolving_ns, requested_ns) AS duration_ns FROM connections \
            WHERE role = 'connect' AND established_ns IS NOT NULL ORDER BY requested_ns"
                .into(),
    }
}
