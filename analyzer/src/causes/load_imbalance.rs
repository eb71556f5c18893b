//! A rank's own work took longer than its peers'.

use super::{Case, Cause, Description};
use crate::blame::Verdict;
use crate::blame::origins::Origin;
use tracecap_schemas::Text;

pub const CAUSE: Cause = Cause {
    name: "load-imbalance",
    subject: function,
    describe,
    cleared: |case| case.cleared("load imbalance"),
    ..Cause::BASE
};

/// A function is named only where samples put at least this share of the extra time in it.
const CLEAR_SHARE: f64 = 0.2;

fn function(origin: &Origin, verdict: &Verdict) -> Option<Text> {
    let (&function, &ns) = origin.functions.iter().max_by(|a, b| a.1.total_cmp(b.1).then(b.0.cmp(a.0)))?;
    (ns > origin.asleep_ns && ns >= CLEAR_SHARE * origin.wait_ns)
        .then(|| verdict.functions[function as usize].0.clone())
}

fn describe(case: &Case) -> Description {
    let (who, peers) = (case.who(), case.one_or_many("its peers", "their peers"));
    let worst = case.origins[0];
    let (summary, advice) = match &case.subject {
        Some(function) => (
            format!("{who} spent longer in {function} than {peers}."),
            format!(
                "Share the work in {function} more evenly among the ranks, or overlap it with the others' work."
            ),
        ),
        None if 2.0 * worst.asleep_ns > worst.wait_ns => (
            format!("{who} slept between calls for longer than {peers}."),
            "Look for a sleep, a lock or a read from a pipe or socket before the late call.".into(),
        ),
        None => (
            format!("{who} computed for longer than {peers}, in no one function that was sampled."),
            "Share the work before the late call more evenly among the ranks.".into(),
        ),
    };
    Description {
        culprit: case.subject.clone(),
        summary,
        advice,
        admin_advice: None,
        evidence_sql: case.stalls_sql(),
    }
}
