//! The faults that need RDMA or root, planted in a guest. That is emulated and slow, so only a cause's presence and
//! absence are judged, never its rank among others. `cases` has more of them.

use crate::support::*;
use serde_json::Value;

fn finding(lab: &Lab, cause: &str, twin: &str) -> Option<Value> {
    lab.clear();
    let settings = [("TRACECAP_OUTPUT", "run"), ("TRACECAP_NO_REPORT", "1")];
    succeed(lab.program(in_repository("samples/in-guest")).envs(settings).args([cause, twin]));
    let report = lab.report();
    let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["cause"] == cause);
    assert!(found.is_some() || !twin.is_empty(), "{report:#}");
    found.cloned()
}

#[track_caller]
fn check(cause: &str, culprit: &str, words: &str) {
    let lab = Lab::as_caller();
    let found = finding(&lab, cause, "").unwrap();
    assert!(
        found["culprit"].as_str().unwrap().contains(culprit)
            && found["summary"].as_str().unwrap().contains(words),
        "{found:#}"
    );
    assert!(!lab.sql(found["evidence_sql"].as_str().unwrap()).is_empty());
    let left = finding(&lab, cause, "healthy");
    // Emulation makes even a healthy connect slow.
    let is_minor = |left: &Value| {
        cause == "connection-setup"
            && 3.0 * left["lost_s"].as_f64().unwrap() < found["lost_s"].as_f64().unwrap()
    };
    assert!(left.as_ref().is_none_or(is_minor), "{left:#?}");
}

#[test]
fn lazy_slow_connects() {
    check("connection-setup", "10.77.1.1", "set off by MPI_");
}

#[test]
fn a_cgroups_quota() {
    check("cpu-quota", "/job", "Ranks 0-1");
}

#[test]
fn tcp_beside_an_rdma_port() {
    check("transport-fallback", "eth0", "rxe0/1 was up");
}

#[test]
fn the_locked_memory_limit() {
    check("registration-failure", "memlock", "against a limit of 2.10 MB");
}

#[test]
fn registering_again_and_again() {
    check("registration-churn", "registration-churn.rs", "398 calls");
}

#[test]
fn a_receiver_that_is_not_ready() {
    check("rdma-retry", "queue pair", "RNR_RETRY_EXC_ERR");
}
