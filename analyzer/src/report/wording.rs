//! The sentences that every view of a report shares.

use super::{Report, State, Summary};
use crate::words::{percent, seconds};
use tracecap_schemas::tables::Finding;

impl Summary {
    /// As `finished in 41.2 s`.
    pub fn ending(&self) -> String {
        let wall = seconds(self.wall_s * 1e9);
        match (self.state, self.exit_status) {
            (State::Running, _) => format!("running for {wall}"),
            (State::Killed, _) if !self.only_agent_killed => format!("killed after {wall}"),
            (_, Some(status @ 1..)) => format!("failed with status {status} after {wall}"),
            _ => format!("finished in {wall}"),
        }
    }
}

/// As `io-wait cost 2 s (30% of the run)`.
pub fn headline(finding: &Finding, span_s: f64) -> String {
    match finding.stopped_job {
        true => format!("{} stopped the job at {}", finding.cause, seconds(finding.from_s * 1e9)),
        false => format!(
            "{} cost {} ({} of the run)",
            finding.cause,
            seconds(finding.lost_s * 1e9),
            percent(finding.lost_s / span_s)
        ),
    }
}

impl Report {
    pub fn headline(&self, finding: &Finding) -> String {
        headline(finding, self.span_s())
    }

    /// What to say in place of findings.
    pub fn verdict(&self) -> String {
        match (&self.nothing_traced, self.run.state, self.ruled_out.is_empty()) {
            (Some(reason), ..) => {
                format!("No process was traced: {reason}. This says nothing about the job's health.")
            }
            (_, State::Killed, _) if !self.run.only_agent_killed => {
                "The job did not end cleanly. Until then, no cause that was seen cost 2% of the run.".into()
            }
            (.., true) => "No finding, but the trace is incomplete: see below.".into(),
            _ => "No finding: no cause cost 2% of the run.".into(),
        }
    }
}
