//! Time in the resolver.

use super::{Case, Cause, Description, Stretch};
use crate::job::Job;
use crate::timeline::Activity;
use crate::words::{count, quoted, seconds};

pub const CAUSE: Cause =
    Cause { name: "name-resolution", stretches, describe, drawn_as: Activity::Connecting, ..Cause::BASE };

fn stretches(job: &Job) -> Vec<Stretch> {
    let lookups = job.transport.events.iter().filter(|row| &*row.event == "name-lookup");
    lookups
        .filter_map(|row| {
            Stretch::in_call(job, row.process, row.tid, row.start_ns, row.duration_ns, row.subject.clone())
        })
        .collect()
}

fn describe(case: &Case) -> Description {
    let name = case.subject.clone().unwrap_or_default();
    let failure = case
        .job
        .transport
        .events
        .iter()
        .filter(|row| row.subject == case.subject)
        .find_map(|row| row.error.as_ref());
    let failure = failure.map(|error| format!(", and got {error}")).unwrap_or_default();
    Description {
        summary: format!(
            "{} spent {} in {} of {name}{failure}.",
            case.who(),
            seconds(case.own_ns()),
            count(case.times(), "lookup")
        ),
        advice: "Use the address in place of the name, or look it up once and keep it.".into(),
        admin_advice: Some(format!("Put {name} in /etc/hosts, and check the servers in /etc/resolv.conf.")),
        evidence_sql: format!(
            "SELECT rank, host, start_ns, duration_ns, subject, error, mpi_function FROM transport_events \
             WHERE event = 'name-lookup' AND subject = {} ORDER BY duration_ns DESC",
            quoted(&name)
        ),
        culprit: Some(name),
    }
}
