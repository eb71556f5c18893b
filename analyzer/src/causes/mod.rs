//! The causes of lost time that the replay costs, a file each. A new one is that file and an entry in [`CAUSES`].
//! Failures, which need no replay, are [`checks`](crate::checks).

mod case;
mod connection_setup;
mod cpu_contention;
mod cpu_quota;
mod gpu_wait;
mod io_wait;
mod launcher;
mod load_imbalance;
mod memory_pressure;
mod migration;
mod name_resolution;
mod no_progress;
mod oversubscription;
mod registration_churn;
mod shm_backing;
mod slow_host;
mod unexpected_messages;
mod unexplained;

pub use case::{Case, among, who, whom};
pub use slow_host::slowness;

use crate::blame::Verdict;
use crate::blame::origins::Origin;
use crate::job::{Job, ProcessId};
use crate::timeline::Activity;
use std::ops::Range;
use tracecap_schemas::Text;
use tracecap_schemas::tables::{OffCpu, Process};

/// Where two claim a spell, the later has it.
pub const CAUSES: [&Cause; 16] = [
    &load_imbalance::CAUSE,
    &unexplained::CAUSE,
    &gpu_wait::CAUSE,
    &slow_host::CAUSE,
    &migration::CAUSE,
    &no_progress::CAUSE,
    &unexpected_messages::CAUSE,
    &cpu_contention::CAUSE,
    &oversubscription::CAUSE,
    &cpu_quota::CAUSE,
    &io_wait::CAUSE,
    &memory_pressure::CAUSE,
    &shm_backing::CAUSE,
    &connection_setup::CAUSE,
    &name_resolution::CAUSE,
    &registration_churn::CAUSE,
];

/// The causes that blame finds itself, from the calls.
pub const OWN_WORK: usize = 0;
pub const UNEXPLAINED: usize = 1;
pub const GPU_WAIT: usize = 2;
pub const SLOW_HOST: usize = 3;
pub const MIGRATION: usize = 4;
pub const NO_PROGRESS: usize = 5;
pub const UNEXPECTED: usize = 6;

/// The causes that take a share of a thread's running, and so cost more where it has more to do.
pub const GROWING_WITH_WORK: [usize; 3] = [SLOW_HOST, CONTENTION, QUOTA];
/// The causes that keep a thread that is ready from a CPU.
pub const QUEUEING: [usize; 3] = [CONTENTION, OVERSUBSCRIPTION, QUOTA];
const CONTENTION: usize = 7;
const OVERSUBSCRIPTION: usize = 8;
const QUOTA: usize = 9;

/// "Without" one of the first so many causes means that a late rank has no more of it than its peers. Without any
/// other, all its time goes, also where it slows every rank alike.
pub const LEVELLED: usize = 3;

pub struct Cause {
    pub name: &'static str,
    /// Whether a spell off the CPU is its doing, and what tells that spell's origin from others in the process.
    pub claims: fn(&Process, &OffCpu) -> bool,
    pub detail: fn(&OffCpu) -> Option<Text>,
    /// The other times that it held a thread.
    pub stretches: fn(&Job) -> Vec<Stretch>,
    /// Whether samples in the library with this file name are its doing.
    pub sampled: fn(&str) -> bool,
    /// Whether its time counts before `MPI_Init` has returned. Launchers crowd the CPUs then.
    pub counts_at_start_up: bool,
    pub drawn_as: Activity,
    /// Origins with equal subjects make one finding.
    pub subject: fn(&Origin, &Verdict) -> Option<Text>,
    pub describe: fn(&Case) -> Description,
    /// How the report says that it cost too little to list; None to say nothing.
    pub cleared: fn(&Case) -> Option<String>,
    /// What is worth saying even then.
    pub remark: fn(&Job) -> Option<String>,
}

impl Cause {
    const BASE: Self = Self {
        name: "",
        claims: |_, _| false,
        detail: |_| None,
        stretches: |_| Vec::new(),
        sampled: |_| false,
        counts_at_start_up: true,
        drawn_as: Activity::Blocked,
        subject: |origin, _| origin.detail.clone(),
        describe: |_| Description::default(),
        cleared: |_| None,
        remark: |_| None,
    };
}

#[derive(Default)]
pub struct Description {
    pub culprit: Option<Text>,
    /// What happened. The sentence on who waited for it follows.
    pub summary: String,
    pub advice: String,
    pub admin_advice: Option<String>,
    pub evidence_sql: String,
}

/// A time in which a cause held a thread.
pub struct Stretch {
    pub process: ProcessId,
    pub tid: i32,
    pub span: Range<i64>,
    pub detail: Option<Text>,
    pub hold: Hold,
}

/// When a stretch holds its thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Always,
    /// It goes on in the background, and the thread may be working meanwhile.
    InCalls,
    InCallsOrAsleep,
}

impl Stretch {
    /// A call that the thread made.
    fn in_call(
        job: &Job,
        process: i64,
        tid: i32,
        start_ns: i64,
        duration_ns: i64,
        detail: Option<Text>,
    ) -> Option<Self> {
        let process = job.id(process)?;
        let span = job.time(process, start_ns)..job.time(process, start_ns.saturating_add(duration_ns));
        Some(Self { process, tid, span, detail, hold: Hold::Always })
    }
}

/// The cause of a spell, and its detail. None for sleep, which is the program's own choice.
pub fn claim(process: &Process, spell: &OffCpu) -> Option<(usize, Option<Text>)> {
    let cause = CAUSES.iter().rposition(|cause| (cause.claims)(process, spell))?;
    Some((cause, (CAUSES[cause].detail)(spell)))
}
