//! Says who stalled a job, why, and what that cost.
//!
//! A [`job::Job`] is an archive's small tables, with its hosts' [`clocks`] made one.
//! [`replay`] walks its calls once, in time order, and matches
//! messages and collectives. For each wait, [`blame`] finds the first cause, and works out how much earlier
//! the job would be without each of the [`causes`]. The [`checks`] look for failures in the [`transport`].
//! [`Report`] puts the result into words and figures.

mod blame;
mod causes;
mod checks;
mod clocks;
pub mod compare;
mod derived;
mod job;

mod replay;
pub mod report;
mod scope;
mod setup;
mod sites;
mod transport;
pub mod words;

pub use derived::write_derived;
pub use report::Report;
pub use scope::Scope;

use anyhow::Result;
use derived::Sinks;
use tracecap_schemas::Archive;

pub fn report(archive: &Archive, scope: &Scope) -> Result<Report> {
    let job = job::Job::load(archive);
    Ok(analyse(archive, &job, &scope.focus(&job)?, &mut Sinks::default()))
}

fn analyse(archive: &Archive, job: &job::Job, focus: &scope::Focus, sinks: &mut Sinks) -> Report {
    Report::new(archive, job, focus, &replay::run(archive, job, focus, sinks))
}
