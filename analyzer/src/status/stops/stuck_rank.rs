//! Others wait for a rank that stays outside MPI.

use super::{Stop, last_calls_sql, ranks_among};
use crate::causes::{Description, who, whom};
use crate::job::ProcessId;
use crate::status::Scene;
use crate::status::looks::Look;
use crate::status::scene::LONG_WAIT_NS;
use crate::status::standing::Standing;
use crate::words::seconds;
use itertools::Itertools;

pub const NAME: &str = "stuck-rank";

pub fn examine(scene: &Scene) -> Option<Stop> {
    traced(scene).or_else(|| watched(scene))
}

fn traced(scene: &Scene) -> Option<Stop> {
    let held = scene.job.process_ids().filter(|&process| scene.is_held(process)).collect_vec();
    let mut awaited = scene.graph.awaited_by_any(&held);
    // `MPI_Finalize` waits for the whole launch.
    for launch in &scene.job.launches {
        let is_in_finalize = |process| matches!(&scene[process], Standing::Finalized { attempt: Some(attempt), .. } if scene.moment - attempt.start >= LONG_WAIT_NS);
        if launch.processes.clone().any(is_in_finalize) {
            awaited.extend(launch.processes.clone());
        }
    }
    let is_stuck = |&process: &ProcessId| match scene[process] {
        Standing::Outside { since, longest_gap_ns, .. } => {
            let is_stopped = scene.looks.main(process).is_some_and(|look| ["T", "t"].contains(&&*look.state));
            scene.moment - since >= LONG_WAIT_NS.max(if is_stopped { 0 } else { 2 * longest_gap_ns })
                && !scene.has_died_first(process)
        }
        _ => false,
    };
    let stuck = awaited.into_iter().sorted().dedup().filter(is_stuck).collect_vec();
    let &Standing::Outside { since, after, tid, longest_gap_ns } = &scene[*stuck.first()?] else {
        return None;
    };
    let after = after.map(|site| format!(" since {}", scene.sites[site].label())).unwrap_or_default();
    let mut description =
        describe(scene, &stuck, tid, format!("{}{after}", seconds((scene.moment - since) as f64)));
    if longest_gap_ns >= 1_000_000 {
        description.summary += &format!(" Its longest stay before was {}.", seconds(longest_gap_ns as f64));
    }
    if description.culprit.is_none() {
        description.evidence_sql = last_calls_sql(scene, &stuck);
    }
    Some(Stop::new(NAME, stuck, since, description).with_waiters(scene))
}

/// Without calls, only a rank that is outside MPI at every look, beside others that are in the same call at every one.
fn watched(scene: &Scene) -> Option<Stop> {
    let job = scene.job;
    job.launches.iter().find_map(|launch| {
        let look = |process| {
            scene.looks.main(process).filter(|look| look.is_steady() && job[process].untraceable.is_some())
        };
        let looks = launch
            .processes
            .clone()
            .map(|process| Some((process, look(process)?)))
            .collect::<Option<Vec<_>>>()?;
        let (inside, outside): (Vec<(ProcessId, &Look)>, Vec<_>) =
            looks.into_iter().partition(|(_, look)| look.mpi_function.is_some());
        let (call, since) = (inside.first()?.1.mpi_function.clone()?, outside.first()?.1.since);
        let [inside, stuck] =
            [inside, outside].map(|looks| looks.iter().map(|(process, _)| *process).collect_vec());
        let mut description = describe(
            scene,
            &stuck,
            job[stuck[0]].pid,
            format!("all the {} that it was watched", seconds((scene.moment - since) as f64)),
        );
        description.summary += &format!(" Meanwhile {} stayed in {call}.", whom(job, &inside));
        Some(Stop::new(NAME, stuck, since, description))
    })
}

fn describe(scene: &Scene, stuck: &[ProcessId], tid: i32, how_long: String) -> Description {
    let look = scene.looks.of(stuck[0], tid).filter(|look| look.mpi_function.is_none());
    let place =
        look.and_then(|look| look.place.as_ref()).map(|place| format!(", in {place}")).unwrap_or_default();
    let state = look.map(|look| format!(" It is {}{place}.", look.state_in_words())).unwrap_or_default();
    let advice = match look.map(|look| &*look.state) {
        Some("R") => {
            "It is computing, and may only be slow. If that function should be done by now, look there for a loop that does not end."
        }
        Some("T" | "t") => "Find what stopped it, such as a debugger or a signal. SIGCONT lets it go on.",
        Some("D") => "It waits in the kernel, most often for a file system that does not answer.",
        Some(_) => "Look at what it sleeps on: a lock, a pipe, a child process or input that never comes.",
        None => "Look at the code that follows that call.",
    };
    Description {
        culprit: look.and_then(|look| look.function.clone()),
        summary: format!("{} stayed outside MPI for {how_long}.{state}", who(scene.job, stuck)),
        advice: advice.into(),
        admin_advice: look
            .filter(|look| &*look.state == "D")
            .map(|_| format!("Check the file systems of {}.", scene.job[stuck[0]].host)),
        evidence_sql: format!(
            "SELECT rank, tid, time_ns, state, wait_channel, function, file, line FROM (SELECT *, unnest(frames) AS frame FROM stacks WHERE {}) \
             LEFT JOIN (SELECT DISTINCT code, function, file, line FROM code) ON frame = code ORDER BY time_ns DESC",
            ranks_among(scene, stuck)
        ),
    }
}
