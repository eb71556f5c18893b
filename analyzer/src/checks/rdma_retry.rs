//! Receiver-not-ready, retransmits and completion errors.

use super::{Check, Problem, span, who};
use crate::blame::Verdict;
use crate::causes::{Description, UNEXPLAINED};
use crate::job::Job;
use crate::words::{count, quoted};
use itertools::Itertools;

pub const CHECK: Check = Check {
    name: "rdma-retry",
    examine: |job, replayed| errors(job).into_iter().chain(retries(job, &replayed.verdict)).collect(),
};

/// The counters of mlx5 and of Soft-RoCE.
const NOT_READY: [&str; 3] = ["rnr_nak_retry_err", "out_of_buffer", "rcvd_rnr_err"];
const LOSS: [&str; 6] = [
    "local_ack_timeout_err",
    "packet_seq_err",
    "out_of_sequence",
    "implied_nak_seq_err",
    "completer_retry_err",
    "rcvd_seq_err",
];
/// A port's counters include other jobs, so they are blamed only for this share of the run in slow calls, or more.
const SLOW_SHARE: f64 = 0.02;

const POST_EARLIER: &str = "The receiver had no receive posted. Post more of them, and earlier.";
const CHECK_FABRIC: &str = "Check the links, and on RoCE the flow control, between these hosts.";

fn errors(job: &Job) -> Option<Problem> {
    let errors = job.transport.events.iter().filter(|row| &*row.event == "completion-error").collect_vec();
    let first = errors.iter().min_by_key(|row| row.start_ns)?;
    let spans =
        errors.iter().filter_map(|row| span(job, row.process, row.start_ns, row.start_ns)).collect_vec();
    let status = first.error.clone().unwrap_or_default();
    let device = job
        .transport
        .devices
        .iter()
        .find(|device| device.process == first.process && device.completions.is_some());
    let ever_worked = device.and_then(|device| device.completions)
        > Some(errors.iter().filter(|row| row.process == first.process).count() as i64)
        && job
            .transport
            .growth("rdma", |name| name == "rcvd_pkts" || name == "port_rcv_packets")
            .iter()
            .any(|(row, _)| row.host == first.host);
    let (advice, admin_advice) = match &*status {
        "RNR_RETRY_EXC_ERR" => (POST_EARLIER, None),
        "RETRY_EXC_ERR" if ever_worked => {
            ("The path worked and then lost packets, or the peer died.", Some(CHECK_FABRIC))
        }
        "RETRY_EXC_ERR" => (
            "Nothing ever came back, so the path never worked. Check the GID index, the MTU and the peer's address.",
            None,
        ),
        _ => ("Check the request's keys, lengths and access flags.", None),
    };
    let culprit = first.subject.as_ref().map(|number| format!("queue pair {number}"));
    let description = Description {
        summary: format!("{} got {}, first {status} on {}.", who(job, &spans), count(errors.len(), "failed completion"), culprit.as_deref().unwrap_or("a queue pair")),
        culprit: culprit.map(Into::into),
        advice: advice.into(),
        admin_advice: admin_advice.map(Into::into),
        evidence_sql: "SELECT rank, host, start_ns, subject AS queue_pair, error FROM transport_events WHERE event = 'completion-error' ORDER BY start_ns".into(),
    };
    Some(Problem::new(spans, description))
}

fn retries(job: &Job, verdict: &Verdict) -> Option<Problem> {
    let lost_ns = Some(verdict.gains[UNEXPLAINED].max(verdict.too_slow_for_all(job)))
        .filter(|&ns| ns >= SLOW_SHARE * job.wall_ns as f64)?;
    let grown = job.transport.growth("rdma", |name| NOT_READY.contains(&name) || LOSS.contains(&name));
    let (counter, grew) = grown.into_iter().max_by_key(|(_, grew)| *grew)?;
    let users = job
        .transport
        .devices
        .iter()
        .filter(|device| device.host == counter.host)
        .filter_map(|device| job.id(device.process));
    let spans = users
        .unique()
        .map(|process| (process, verdict.processes[process as usize].running.clone()))
        .collect_vec();
    let is_loss = LOSS.contains(&&*counter.name);
    let description = Description {
        culprit: Some(counter.name.clone()),
        summary: format!(
            "{} had MPI calls take far longer than their sizes explain, while {} of {} grew by {grew}.",
            who(job, &spans),
            counter.name,
            counter.device.clone().unwrap_or_default()
        ),
        advice: if is_loss {
            "Packets were lost and sent again. Avoid this host until its link is mended."
        } else {
            POST_EARLIER
        }
        .into(),
        admin_advice: is_loss.then(|| CHECK_FABRIC.into()),
        evidence_sql: format!(
            "SELECT host, device, time_ns, value FROM counters WHERE name = {} ORDER BY host, time_ns",
            quoted(&counter.name)
        ),
    };
    (!spans.is_empty()).then(|| Problem {
        lost_ns: Some(lost_ns),
        explains_slow_calls: true,
        ..Problem::new(spans, description)
    })
}
