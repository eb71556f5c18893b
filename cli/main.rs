//! The `tracecap` executable: [`args`] reads the command line, each command's file calls the crate that does the
//! work, and [`text`] lays out what it returns.

mod archives;
mod args;
mod compare;
mod doctor;
mod export;
mod html;
mod manual;
mod output;
mod pack;
mod perfetto;
mod progress;
mod report;
mod run;
mod sql;
mod status;
mod text;
mod tui;
mod values;

use anyhow::Result;
use args::{Cli, Command};
use clap::Parser;
use std::process::ExitCode;
use tracecap_collector::{agent, complain, inspect, launch};

fn main() -> ExitCode {
    let result = run(Cli::parse().command);
    output::clean_up();
    result.unwrap_or_else(|error| {
        // A reader such as `head` has all that it wants.
        if error.chain().any(|cause| cause.to_string().contains("Broken pipe")) {
            return ExitCode::SUCCESS;
        }
        complain(&error);
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    // These have their own ways with signals.
    if !matches!(
        command,
        Command::Run(_) | Command::StartAgent { .. } | Command::Relaunch { .. } | Command::Agent { .. }
    ) {
        output::clean_up_on_signals()?;
    }
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Status(arguments) => status::run(arguments),
        Command::Compare(arguments) => compare::run(arguments),
        Command::Tui(arguments) => tui::run(arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Sql(arguments) => sql::run(arguments),
        Command::Pack(arguments) => pack::run(arguments),
        Command::Worker(arguments) => sql::serve(arguments).map(done),
        Command::Completions { shell } => manual::completions(shell).map(done),
        Command::Man { folder } => manual::man(&folder).map(done),
        Command::Doctor => doctor::run(),
        Command::StartAgent { settings } => agent::start(&settings).map(drop).map(done),
        Command::Relaunch { launcher, words } => launch::relaunch(&launcher, &words).map(done),
        Command::Agent { settings } => agent::serve(&settings).map(done),
        Command::SaveReport { archive } => run::save_report(&archive),
        Command::SaveStatus { archive } => run::save_status(&archive),
        Command::Visit { job } => inspect::print_host(&job).map(done),
    }
}

/// Ends with status 2, for a call that is wrong in a way that the parser cannot see.
fn wrong_call(problem: &str) -> ! {
    complain(&problem);
    std::process::exit(2)
}
