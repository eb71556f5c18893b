//! The causes of lost time, a file each. A new one is that file and an entry in [`CAUSES`].

mod case;
mod cpu_contention;
mod launcher;
mod load_imbalance;
mod migration;
mod oversubscription;
mod unexplained;

pub use case::Case;

use crate::blame::Verdict;
use crate::blame::origins::Origin;
use tracecap_schemas::Text;
use tracecap_schemas::tables::OffCpu;

pub const CAUSES: [&Cause; 5] = [
    &load_imbalance::CAUSE,
    &unexplained::CAUSE,
    &migration::CAUSE,
    &cpu_contention::CAUSE,
    &oversubscription::CAUSE,
];

/// The causes that blame charges with time that no spell off the CPU accounts for.
pub const OWN_WORK: usize = 0;
pub const UNEXPLAINED: usize = 1;
pub const MIGRATION: usize = 2;

/// What "without this cause" means.
#[derive(Clone, Copy, PartialEq)]
pub enum Relief {
    /// All its time goes, also where it slows every rank alike.
    Remove,
    /// A late rank has no more of it than its peers.
    Level,
}

pub struct Cause {
    pub name: &'static str,
    pub relief: Relief,
    /// Whether a spell off the CPU is its doing.
    pub claims: fn(&OffCpu) -> bool,
    /// What tells a spell's origin from others in the same process.
    pub detail: fn(&OffCpu) -> Option<Text>,
    /// Origins with equal subjects make one finding.
    pub subject: fn(&Origin, &Verdict) -> Option<Text>,
    pub describe: fn(&Case) -> Description,
    /// How the report says that it cost too little to list; None to say nothing.
    pub cleared: fn(&Case) -> Option<String>,
}

pub struct Description {
    pub culprit: Option<Text>,
    /// What happened. The sentence on who waited for it follows.
    pub summary: String,
    pub advice: String,
    pub admin_advice: Option<String>,
    pub evidence_sql: String,
}

/// The cause of a spell, and its detail. None for sleep, which is the program's own choice.
pub fn claim(spell: &OffCpu) -> Option<(usize, Option<Text>)> {
    let cause = CAUSES.iter().rposition(|cause| (cause.claims)(spell))?;
    Some((cause, (CAUSES[cause].detail)(spell)))
}
