//! Ranks wait for each other, or for a rank that has finalized.

use super::{Stop, last_calls_sql};
use crate::causes::{Description, who, whom};
use crate::job::ProcessId;
use crate::replay::{Channel, Intent, Ticket};
use crate::status::Scene;
use crate::status::standing::Standing;
use crate::words::{bytes, capitalised};
use foldhash::HashMap;
use itertools::Itertools;
use tracecap_schemas::calls::ANY;

pub const NAME: &str = "deadlock";
/// A longer cycle is named by its first ranks and its last.
const NAMED: usize = 6;

pub fn examine(scene: &Scene) -> Option<Stop> {
    let is_done =
        |process| matches!(scene[process], Standing::Finalized { since, .. } if since < scene.moment);
    let able = scene.graph.able(|process| !scene.is_held(process) && !is_done(process));
    let first = scene.job.process_ids().find(|&process| scene.is_held(process) && !able[process as usize])?;
    // All that a stuck rank waits for are stuck too, so any walk ends in a cycle or at a rank that has finalized.
    let (mut walk, mut places) = (vec![first], HashMap::from_iter([(first, 0)]));
    let cycle_from = loop {
        let last = walk[walk.len() - 1];
        let Some(next) = scene.graph.awaited(last).next() else { break None };
        if let Some(&place) = places.get(&next) {
            break Some(place);
        }
        places.insert(next, walk.len());
        walk.push(next);
    };
    let chain = &walk[cycle_from.unwrap_or(walk.len().saturating_sub(2))..];
    let since = chain.iter().filter_map(|&process| scene[process].since()).max()?;
    let (processes, mut description) = match (cycle_from, chain) {
        (None, &[waiter, done]) => finalized(scene, waiter, done, is_done),
        (None, _) => return None,
        _ => (chain.iter().copied().sorted().collect(), cycle(scene, chain)),
    };
    if let Some((miss, advice)) = chain.iter().find_map(|&process| near_miss(scene, process)) {
        (description.summary, description.advice) =
            (format!("{} {miss}", description.summary), advice.into());
    }
    description.evidence_sql = last_calls_sql(scene, chain);
    Some(Stop::new(NAME, processes, since, description).with_waiters(scene))
}

fn rank(scene: &Scene, process: ProcessId) -> String {
    whom(scene.job, &[process])
}

fn finalized(
    scene: &Scene,
    waiter: ProcessId,
    done: ProcessId,
    is_done: impl Fn(ProcessId) -> bool,
) -> (Vec<ProcessId>, Description) {
    let all_done =
        scene.graph.awaited(waiter).filter(|&process| is_done(process)).sorted().dedup().collect_vec();
    let description = Description {
        culprit: Some(
            format!("{} -> {}, which has finalized", rank(scene, waiter), rank(scene, done)).into(),
        ),
        summary: format!(
            "{} called MPI_Finalize early, while {} still needed it in {}.",
            who(scene.job, &all_done),
            rank(scene, waiter),
            scene.doing(waiter)
        ),
        advice: format!(
            "Find why {} left early: a branch that skips a call, an error path, or in Python an exception. On an error, call MPI_Abort; `python -m mpi4py` does that for you.",
            rank(scene, done)
        ),
        ..Description::default()
    };
    (all_done, description)
}

fn cycle(scene: &Scene, cycle: &[ProcessId]) -> Description {
    let names = |processes: &[ProcessId]| processes.iter().map(|&process| rank(scene, process)).join(" -> ");
    let round = match cycle.len() {
        ..=NAMED => format!("{} -> {}", names(cycle), names(&cycle[..1])),
        all => {
            format!("{} -> ... -> {} -> {}", names(&cycle[..3]), names(&cycle[all - 1..]), names(&cycle[..1]))
        }
    };
    let doings = cycle
        .iter()
        .copied()
        .into_group_map_by(|&process| scene.doing(process))
        .into_iter()
        .sorted_by_key(|(_, members)| members[0]);
    let doings =
        doings.take(3).map(|(doing, members)| format!("{} in {doing}", whom(scene.job, &members))).join("; ");
    let mut summary = format!("Each waits for the next: {round}. {}.", capitalised(&doings));
    let awaited = || {
        cycle
            .iter()
            .filter_map(|&process| scene[process].wait())
            .flat_map(|wait| &wait.awaited)
            .filter(|(_, is_matched)| !is_matched)
            .map(|(ticket, _)| ticket)
    };
    let is_plain_send = |ticket: &&Ticket| matches!(ticket.intent, Intent::Send { synchronous: false, .. });
    if let Some(send) = awaited().find(is_plain_send) {
        summary += &match (scene.sites[send.site].largest_done, send.bytes) {
            (Some(earlier), Some(size)) if earlier < size => format!(
                " This send of {} has outgrown the eager limit: the earlier ones from its line were {} or less, small enough for MPI to buffer.",
                bytes(size as f64),
                bytes(earlier as f64)
            ),
            _ => " A send above the eager limit does not return until its receive is posted.".into(),
        };
    }
    let advice = match awaited()
        .map(|ticket| std::mem::discriminant(&ticket.intent))
        .all_equal()
        .then(|| awaited().next())
        .flatten()
        .map(|ticket| ticket.intent)
    {
        Some(Intent::Send { .. }) => {
            "Use MPI_Sendrecv, or post MPI_Irecv before the send. A higher eager limit only moves the size at which it hangs."
        }
        Some(Intent::Receive(_)) => {
            "Let one side send first, or use MPI_Sendrecv, or start the sends before waiting for the receives."
        }
        _ => "Make these ranks call their sends, receives and collectives in the same order.",
    };
    Description { culprit: Some(round.into()), summary, advice: advice.into(), ..Description::default() }
}

/// A message from the right sender that the receive would have taken, but for its tag or communicator.
fn near_miss(scene: &Scene, process: ProcessId) -> Option<(String, &'static str)> {
    let mut receives = scene[process].wait()?.awaited.iter().filter(|(_, is_matched)| !is_matched);
    receives.find_map(|(ticket, _)| {
        let Intent::Receive(posted) = ticket.intent else { return None };
        let is_near = |sent: &Channel| posted.takes(&Channel { tag: posted.tag, ..*sent }) || posted.takes(&Channel { group: posted.group, ..*sent });
        let send = scene.remains.unreceived.iter().find(|send| scene.job.peer(send.sender, send.channel.destination) == Some(process) && is_near(&send.channel))?;
        let (sender, site) = (rank(scene, send.sender), scene.sites[send.site].label());
        Some(match (send.channel.group == posted.group, posted.tag) {
            (true, tag) if tag != ANY => (
                format!("Near miss: {sender} has sent it a message with tag {} in {site}, and {} waits for tag {tag}.", send.channel.tag, rank(scene, process)),
                "Make the tags of that send and this receive agree.",
            ),
            _ => (
                format!("Near miss: {sender} has sent it such a message in {site}, but on another communicator."),
                "Make that send and this receive use the same communicator.",
            ),
        })
    })
}
