//! Receives search a growing queue of early messages.

use super::{Case, Cause, Description};
use crate::words::{count, seconds};

pub const CAUSE: Cause = Cause { name: "unexpected-messages", describe, ..Cause::BASE };

fn describe(case: &Case) -> Description {
    let sender = case.subject.clone().unwrap_or_default();
    Description {
        summary: format!(
            "{} spent {} in {} that had to look through up to {} from {sender} that had come early.",
            case.who(),
            seconds(case.own_ns()),
            count(case.times(), "receive"),
            count(case.origins.iter().map(|origin| origin.most).max().unwrap_or(0), "message")
        ),
        advice: "Receive in the order of sending, post the receives first, or hold the sender back with MPI_Ssend now and then.".into(),
        admin_advice: None,
        evidence_sql: format!(
            "SELECT src_rank, dst_rank, tag, send_ns, post_ns - send_ns AS early_ns FROM messages \
             WHERE post_ns > send_ns AND {} ORDER BY early_ns DESC",
            super::case::among("dst_rank", &case.ranks())
        ),
        culprit: Some(sender),
    }
}
