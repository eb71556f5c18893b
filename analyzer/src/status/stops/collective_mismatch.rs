//! Ranks called different collectives at the same step, or one with different roots or sizes.

use super::Stop;
use crate::causes::{Description, whom};
use crate::replay::Intent;
use crate::replay::remains::{Arguments, Mismatch};
use crate::status::Scene;
use crate::status::death::Manner;
use itertools::Itertools;

pub const NAME: &str = "collective-mismatch";

pub fn examine(scene: &Scene) -> Option<Stop> {
    let stops = scene.remains.mismatches.iter().map(|mismatch| of(scene, mismatch));
    stops.min_by_key(|stop| (!stop.stopped_job, stop.since))
}

fn of(scene: &Scene, mismatch: &Mismatch) -> Stop {
    let (job, Mismatch { occasion, at, first, others }) = (scene.job, mismatch);
    let (other, group) = (&others[0], &scene.remains.groups[occasion.group]);
    let (what, advice) = match () {
        _ if scene.sites[first.site].name != scene.sites[other.site].name => (
            "different collectives",
            "Make every member call the same collectives in the same order: look for one that a branch on the rank skips.",
        ),
        _ if first.root != other.root => {
            ("one collective with different roots", "Pass the same root on every rank.")
        }
        _ => (
            "one collective with different sizes",
            "Pass the same count and type on every rank, or use the call's v form.",
        ),
    };
    let call = |arguments: &Arguments| {
        let detail = match () {
            _ if first.root != other.root && first.root.and(other.root).is_some() => {
                arguments.root.map(|root| format!(" with root {root}"))
            }
            _ if scene.sites[first.site].name == scene.sites[other.site].name => {
                arguments.bytes.map(|bytes| format!(" of {bytes} bytes"))
            }
            _ => None,
        };
        format!(
            "{}{} {}",
            scene.sites[arguments.site].name,
            detail.unwrap_or_default(),
            scene.sites[arguments.site].whence()
        )
    };
    let differing = others.iter().map(|arguments| arguments.process).sorted().collect_vec();
    let members = group.members().filter_map(|rank| job.peer(first.process, rank)).sorted().collect_vec();
    let has_entered = |member: u32| {
        scene.remains.joined[member as usize]
            .get(&occasion.group)
            .is_none_or(|&count| count > occasion.sequence)
    };
    let agreeing = members
        .iter()
        .copied()
        .filter(|member| differing.binary_search(member).is_err() && has_entered(*member))
        .collect_vec();
    // A wrong size often passes unnoticed, and then does not explain a later hang.
    let is_caught = |member: &u32| {
        let mut awaited = scene[*member].wait().into_iter().flat_map(|wait| &wait.awaited);
        awaited.any(|(ticket, _)| matches!(ticket.intent, Intent::Join { occasion: own, .. } if own == *occasion || own.group == occasion.group && !what.ends_with("sizes")))
    };
    let has_failed = scene
        .death
        .as_ref()
        .is_some_and(|death| death.manner != Manner::Aborted && death.is_own() && is_caught(&death.process));
    let stopped_job = has_failed || members.iter().any(|member| is_caught(member) && scene.is_held(*member));
    let description = Description {
        culprit: Some(format!("{} against {}", call(first), call(other)).into()),
        summary: format!(
            "As collective {} on their communicator, ranks called {what}: {} {}, and {} {}.",
            occasion.sequence + 1,
            whom(job, &agreeing),
            call(first),
            whom(job, &differing),
            call(other)
        ),
        advice: advice.into(),
        admin_advice: None,
        evidence_sql: format!(
            "SELECT rank, function, peer AS root, bytes, call_site, start_ns, outcome FROM mpi_calls WHERE communicator = {} AND call_site IN ({}) ORDER BY abs(start_ns - {}) LIMIT 100",
            group.communicator,
            [first, other]
                .map(|arguments| crate::words::quoted(&scene.sites[arguments.site].place))
                .join(", "),
            job.start_ns + at
        ),
    };
    let odd = match agreeing.len().cmp(&differing.len()) {
        std::cmp::Ordering::Less => agreeing,
        std::cmp::Ordering::Greater => differing,
        std::cmp::Ordering::Equal => agreeing.into_iter().merge(differing).collect(),
    };
    let wait_ns = members
        .iter()
        .filter(|member| stopped_job && scene[**member].wait().is_some())
        .map(|&member| scene.lasted_ns(member) as f64)
        .sum();
    Stop { stopped_job, wait_ns, ..Stop::new(NAME, odd, *at, description) }
}
