//! Says who stalled a job, why, and what that cost.
//!
//! A [`job::Job`] is an archive's small tables, with its hosts' [`clocks`] made one.
//! [`replay`] walks its calls once, in time order, and matches
//! messages and collectives. For each wait, [`blame`] finds the first cause, and works out how much earlier
//! the job would be without each of the [`causes`]. The [`checks`] look for failures in the [`transport`].
//! [`Report`] puts the result into words and figures, and [`Status`] says where the ranks stood at the end.
//! A [`timeline`] keeps every call with its wait, for the views.

mod blame;
mod cache;
mod causes;
mod checks;
mod clocks;
pub mod compare;
mod derived;
mod job;
pub mod progress;
mod replay;
pub mod report;
mod scope;
mod setup;
mod sites;
pub mod status;
pub mod timeline;
mod transport;
pub mod words;

pub use derived::write_derived;
pub use report::Report;
pub use scope::Scope;
pub use status::Status;

use anyhow::Result;
use derived::Sinks;
use serde::{Deserialize, Serialize};
use tracecap_schemas::Archive;
use tracecap_schemas::archive::SUMMARY;

/// All that one pass over a run says.
#[derive(Clone, Serialize, Deserialize)]
pub struct Analysis {
    pub report: Report,
    pub status: Status,
}

impl Analysis {
    /// Of the whole run. It is worked out once, and kept in the archive.
    pub fn of(archive: &Archive) -> Self {
        Self::cached(archive)
            .unwrap_or_else(|| Self::whole(archive, &job::Job::load(archive), &mut Sinks::default()).0)
    }

    fn cached(archive: &Archive) -> Option<Self> {
        let mut analysis: Self = cache::decode(&std::fs::read(archive.cached(&cache::name(SUMMARY))?).ok()?)?;
        analysis.rename(&archive.name);
        Some(analysis)
    }

    /// An archive may have been moved since it was analysed.
    fn rename(&mut self, name: &str) {
        (self.report.run.name, self.status.run.name) = (name.into(), name.into());
    }

    fn whole(archive: &Archive, job: &job::Job, sinks: &mut Sinks) -> (Self, replay::Replayed) {
        let focus = Scope::everything(job);
        let replayed = replay::run(archive, job, &focus, sinks);
        archive.vouch();
        let analysis = Self::new(archive, job, &focus, &replayed);
        archive.keep(&cache::name(SUMMARY), &cache::encode(&analysis));
        (analysis, replayed)
    }

    fn new(archive: &Archive, job: &job::Job, focus: &scope::Focus, replayed: &replay::Replayed) -> Self {
        let scene = status::Scene::new(archive, job, replayed);
        let report = Report::new(archive, job, focus, replayed, &scene);
        Self { status: Status::new(&scene, &report), report }
    }
}

pub fn report(archive: &Archive, scope: &Scope) -> Result<Report> {
    if !scope.is_narrowed() {
        return Ok(Analysis::of(archive).report);
    }
    let job = job::Job::load(archive);
    let focus = scope.focus(&job)?;
    Ok(Analysis::new(archive, &job, &focus, &replay::run(archive, &job, &focus, &mut Sinks::default()))
        .report)
}
