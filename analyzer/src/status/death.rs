//! Which rank died first, and of what.

use crate::job::{Job, ProcessId};
use crate::replay::remains::{Attempt, Trail};
use crate::sites::Sites;
use tracecap_schemas::Text;
use tracecap_schemas::calls::Outcome;
use tracecap_schemas::tables::{Process, Run};
use tracecap_wire::Action;

/// Slurm looks at its limits twice a minute, and may be told to warn a job earlier.
const NEAR_LIMIT_NS: i64 = 65_000_000_000;
/// A launcher ends the other ranks so soon after one's error that the order of their deaths says nothing.
const TOGETHER_NS: i64 = 300_000_000;
/// A library that finds an error in a call gives up within this time.
const PROMPT_NS: i64 = 1_000_000_000;

#[derive(Clone, PartialEq)]
pub enum Manner {
    TimeLimit,
    /// The job was told to end, by this signal.
    Stopped(Text),
    /// From outside.
    Killed(Text),
    OutOfMemory,
    Crashed(Text),
    Aborted,
    /// The MPI library ended it, or the program did after a call had failed.
    MpiError,
    /// Without `MPI_Finalize`, or in a way that was not seen.
    Exited,
}

pub struct Death {
    pub process: ProcessId,
    pub at: i64,
    pub manner: Manner,
    /// The call that it died in, or that had just failed.
    pub attempt: Option<Attempt>,
}

impl Death {
    /// Whether it is the rank's own doing, and so explains whatever the others wait for.
    pub fn is_own(&self) -> bool {
        match self.manner {
            Manner::TimeLimit | Manner::Stopped(_) | Manner::Killed(_) => false,
            Manner::MpiError => self.attempt.as_ref().is_some_and(|attempt| {
                attempt.call.outcome == Outcome::Failed || self.at - attempt.start < PROMPT_NS
            }),
            _ => true,
        }
    }

    /// Whether it struck this rank before the others. Launchers ask first, with a gentler signal.
    pub fn is_alone(&self) -> bool {
        self.is_own() || self.manner == Manner::Killed("SIGKILL".into())
    }

    /// `trails` are by process.
    pub fn first(job: &Job, sites: &Sites, trails: &[Vec<&Trail>]) -> Option<Self> {
        let attempt = |process: ProcessId| {
            trails[process as usize]
                .iter()
                .filter_map(|trail| trail.attempt.clone())
                .max_by_key(|attempt| attempt.start)
        };
        let dead = job.process_ids().filter(|&process| {
            job.is_member(process)
                && job[process].end_ns.is_some()
                && !job[process].clean_exit
                && !job[process].outlived
        });
        // A script may well kill its own server, and a program may leave without its destructors.
        let dead = dead.filter(|&process| {
            let row = &job[process];
            row.mpi_library.is_some()
                || job.run.exit_status != Some(0)
                    && (row.signal.is_some() || row.exit_status.is_some_and(|status| status != 0))
        });
        let mut deaths: Vec<_> =
            dead.map(|process| Self::of(job, sites, process, attempt(process))).collect();
        let first_at = deaths.iter().map(|death| death.at).min();
        let stopped = job.run.stopped_by.clone().zip(job.run.stopped_ns.map(|ns| job.run_time(ns)));
        let is_at_limit =
            |at: i64| job.run.deadline_ns.is_some_and(|ns| (job.run_time(ns) - at).abs() < NEAR_LIMIT_NS);
        // Slurm signals the ranks and `run` at the same time.
        let is_too_late =
            |at: i64| deaths.iter().any(|death| death.at < at - if death.is_alone() { 0 } else { PROMPT_NS });
        if let Some((by, at)) = stopped.filter(|(_, at)| !is_too_late(*at)) {
            let manner =
                if is_at_limit(at) && &*by == "SIGTERM" { Manner::TimeLimit } else { Manner::Stopped(by) };
            let unfinished =
                job.process_ids().find(|&process| job.is_member(process) && !job[process].clean_exit)?;
            return Some(Self {
                process: unfinished,
                at: first_at.unwrap_or(at).min(at),
                manner,
                attempt: None,
            });
        }
        // Of two that were seen to die at once, one that was waiting has more likely followed.
        deaths.sort_by_key(|death| (death.at, death.attempt.as_ref().map(|attempt| attempt.start)));
        let together = deaths.partition_point(|death| Some(death.at - TOGETHER_NS) < first_at);
        let is_all_killed = deaths.iter().all(|death| death.manner == Manner::Killed("SIGKILL".into()));
        // Hydra kills the rank that reports an error along with the rest, and exits with that error's code.
        if is_all_killed
            && job.run.exit_status.is_some_and(|status| ![0, 9, 15, 137, 143, 255].contains(&status))
            && let Some(index) = latest_call(&deaths[..together])
        {
            return Some(Self { manner: Manner::MpiError, ..deaths.swap_remove(index) });
        }
        let index = deaths[..together]
            .iter()
            .position(|death| matches!(death.manner, Manner::Aborted | Manner::OutOfMemory))
            .unwrap_or(0);
        let first = deaths.into_iter().nth(index)?;
        let is_limit = first.manner == Manner::Killed("SIGTERM".into()) && is_at_limit(first.at);
        Some(if is_limit { Self { manner: Manner::TimeLimit, ..first } } else { first })
    }

    fn of(job: &Job, sites: &Sites, process: ProcessId, attempt: Option<Attempt>) -> Self {
        let row = &job[process];
        let manner = match (row.signal.clone(), &attempt) {
            (_, Some(attempt)) if sites[attempt.site].action() == Some(Action::Abort) => Manner::Aborted,
            _ if row.exhausted.as_deref() == Some(Process::MEMORY) => Manner::OutOfMemory,
            (Some(signal), _)
                if [
                    "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS", "SIGPIPE",
                    "SIGXFSZ",
                ]
                .contains(&&*signal) =>
            {
                Manner::Crashed(signal)
            }
            (Some(signal), _) => Manner::Killed(signal),
            (None, Some(_)) if row.exit_status.is_some() => Manner::MpiError,
            (None, Some(_)) => Manner::Killed("an unseen signal".into()),
            (None, None) => Manner::Exited,
        };
        Self { process, at: job.span(process).end, manner, attempt }
    }

    pub fn was_for_hang(&self) -> bool {
        self.manner == Manner::Stopped(Run::HANG.into())
    }
}

/// The one that had entered a call last, and only just.
fn latest_call(deaths: &[Death]) -> Option<usize> {
    let prompt = deaths.iter().enumerate().filter_map(|(index, death)| {
        Some((death.attempt.as_ref().filter(|attempt| death.at - attempt.start < PROMPT_NS)?.start, index))
    });
    prompt.max().map(|(_, index)| index)
}
