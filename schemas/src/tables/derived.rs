//! The tables that come from matching and blame.

use crate::Text;

table! {
    /// One row for each point-to-point message. A send or receive that found no partner has nulls for the other side.
    "messages": Message {
        /// The sender's world rank.
        src_rank: i32,
        /// The receiver's world rank.
        dst_rank: i32,
        /// The tag.
        tag: i32,
        /// The size that was sent.
        bytes: Option<i64>,
        /// The communicator.
        communicator: i64,
        /// When the send began.
        send_ns: Option<i64>,
        /// When the receive was posted.
        post_ns: Option<i64>,
        /// When the receive completed.
        recv_ns: Option<i64>,
        /// Where it was sent from.
        send_site: Option<Text>,
        /// Where its receive was posted.
        recv_site: Option<Text>,
    }
}

table! {
    /// One row for each collective operation, over all its members.
    "collectives": Collective {
        /// The MPI function.
        function: Text,
        /// The communicator, window or file.
        communicator: i64,
        /// Its place among the collectives on that communicator, from 0.
        sequence: i64,
        /// How many members entered it.
        ranks: i32,
        /// How many should have.
        size: i32,
        /// The sum of the members' bytes.
        bytes: i64,
        /// When the first member entered.
        first_enter_ns: i64,
        /// When the last member entered.
        last_enter_ns: i64,
        /// The world rank of that last member.
        last_rank: i32,
        /// Where that member called it.
        call_site: Text,
    }
}

table! {
    /// Waits of a microsecond or more. A wait with several first causes has a row for each, laid end to end.
    "stalls": Stall {
        /// The world rank that waited.
        rank: Option<i32>,
        /// When the wait began.
        start_ns: i64,
        /// The part of it that this cause explains.
        duration_ns: i64,
        /// `late-sender`, `late-receiver` or `collective`.
        kind: Text,
        /// The MPI function that it waited in.
        function: Text,
        /// Where that was called.
        call_site: Text,
        /// The rank that it waited for directly.
        waited_for: Option<i32>,
        /// The first cause, at the end of the chain of waiting.
        cause: Text,
        /// The rank where that cause was.
        blamed_rank: Option<i32>,
    }
}

table! {
    /// The report's findings, in its order.
    "findings": Finding {
        /// The cause's name.
        cause: Text,
        /// Whether it is what stopped the job. Such findings come first.
        stopped_job: bool,
        /// Wall-clock seconds that the job would have saved without it.
        lost_s: f64,
        /// Rank-seconds of waiting that it caused.
        wait_s: f64,
        /// The ranks where the cause is, not those that suffered from it.
        ranks: Vec<i32>,
        /// Their hosts.
        hosts: Vec<Text>,
        /// The task, file, function, address, group or limit to blame; null where none was observed.
        culprit: Option<Text>,
        /// What happened.
        summary: Text,
        /// What the user can change.
        advice: Text,
        /// What needs an administrator.
        admin_advice: Option<Text>,
        /// When nine tenths of its effect began, in seconds from the start of the run.
        from_s: f64,
        /// When that ended.
        to_s: f64,
        /// Its effect over twenty equal parts of the run, as shares of the largest.
        timeline: Vec<f64>,
        /// A query that returns the rows behind the finding.
        evidence_sql: Text,
    }
}

table! {
    /// The other end of each connection whose two ends were both traced.
    "connection_peers": ConnectionPeer {
        /// This end, as a row of `connections`.
        connection: i64,
        /// The other end.
        peer_connection: i64,
        /// Its host.
        peer_host: Text,
        /// Its world rank.
        peer_rank: Option<i32>,
    }
}

table! {
    /// Each host's clock against the job's, in straight pieces; empty for one host. A time `t` from `from_ns` up to `to_ns` is `t + offset_ns + drift * (t - anchor_ns)` on the job's clock, the product cut to an integer.
    "clocks": ClockPiece {
        /// The host's name.
        host: Text,
        /// Where the piece starts, on that host's clock.
        from_ns: i64,
        /// Where the next one starts.
        to_ns: i64,
        /// The time at which `offset_ns` holds.
        anchor_ns: i64,
        /// What to add at that time.
        offset_ns: i64,
        /// How that grows, in nanoseconds for each nanosecond.
        drift: f64,
        /// How far the result may be off; null where traffic in both directions does not bound that.
        error_ns: Option<i64>,
    }
}
