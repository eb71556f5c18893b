//! A plain TCP program.

use crate::support::*;
use serde_json::json;

#[test]
fn connects_accepts_lookups_and_overflows_are_recorded() {
    let lab = Lab::new();
    lab.take_in("tests/programs/sockets.py");
    lab.trace("/usr/bin/python3 sockets.py");
    let connects = lab.sql(
        "SELECT c.error, c.seen_late, c.established_ns - c.requested_ns > 900e6 AS slow, c.retransmits > 0 AS resent, \
                c.bytes > 1000 AS carried, a.role AS peer, c.device \
         FROM connections c LEFT JOIN connections a ON c.peer_connection = a.connection \
         WHERE c.role = 'connect' AND c.remote_address LIKE '127.%' ORDER BY c.requested_ns",
    );
    let accepted = |slow: bool| json!({"error": null, "seen_late": false, "slow": slow, "resent": slow, "carried": !slow, "peer": "accept", "device": "lo"});
    assert_eq!(connects[..2], [accepted(false), accepted(true)]);
    assert_eq!(
        (connects.len(), &connects[2]["error"], &connects[2]["slow"]),
        (3, &json!("ECONNREFUSED"), &json!(null))
    );
    assert!(
        lab.number("SELECT max(accepted_ns - requested_ns) FROM connections") > 250_000_000,
        "time in the listen queue is missing"
    );
    let events =
        lab.sql("SELECT event, coalesce(detail, subject) AS what FROM transport_events ORDER BY start_ns");
    assert_eq!(
        events,
        [json!({"event": "listen", "what": "0"}), json!({"event": "name-lookup", "what": "localhost"})]
    );
    assert!(lab.number("SELECT max(value) - min(value) FROM counters WHERE name = 'ListenOverflows'") >= 1);
    let baseline = "SELECT min(time_ns) - (SELECT start_ns FROM runs) FROM counters";
    assert!(lab.number(baseline) < 0, "the counters were first read after the job had started");
    let report = lab.report();
    assert_eq!((&report["run"]["ranks"], &report["run"]["state"]), (&json!(0), &json!("finished")));
    assert_eq!(report["network"]["carriers"], json!([{"transport": "tcp", "library": null, "device": "lo"}]));
}
