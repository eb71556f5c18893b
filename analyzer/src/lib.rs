//! Says who stalled a job, why, and what that cost.
//!
//! A [`job::Job`] is an archive's small tables. [`replay`] walks its calls once, in time order, and matches
//! messages and collectives. For each wait, [`blame`] finds the first cause, and works out how much earlier
//! the job would be without each of the [`causes`]. [`Report`] puts the result into words and figures.

mod blame;
mod causes;
mod derived;
mod job;
mod replay;
pub mod report;
mod scope;
mod sites;
pub mod words;

pub use derived::write_derived;
pub use report::Report;
pub use scope::Scope;

use anyhow::Result;
use derived::Sinks;
use tracecap_schemas::Archive;

pub fn report(archive: &Archive, scope: &Scope) -> Result<Report> {
    analyse(archive, scope, &mut Sinks::default())
}

fn analyse(archive: &Archive, scope: &Scope, sinks: &mut Sinks) -> Result<Report> {
    let job = job::Job::load(archive);
    let focus = scope.focus(&job)?;
    let replayed = replay::run(archive, &job, &focus, sinks);
    Ok(Report::new(archive, &job, &focus, &replayed))
}
