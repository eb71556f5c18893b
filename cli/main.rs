//! The `tracecap` executable: [`args`] reads the command line, each command's file calls the crate that does the
//! work, and [`text`] lays out what it returns.

mod archives;
mod args;
mod compare;
mod doctor;
mod report;
mod run;
mod sql;
mod text;

use args::{Cli, Command};
use clap::Parser;
use std::io::Write;
use std::process::ExitCode;
use tracecap_collector::{agent, launch};

fn main() -> ExitCode {
    let done = |()| ExitCode::SUCCESS;
    let result = match Cli::parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Compare(arguments) => compare::run(arguments),
        Command::Sql(arguments) => sql::run(arguments),
        Command::Doctor => doctor::run(),
        Command::StartAgent { socket, archive } => agent::start(&socket, &archive).map(done),
        Command::Relaunch { launcher, words } => launch::relaunch(&launcher, &words).map(done),
        Command::Agent { archive } => agent::serve(&archive).map(done),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` has all that it wants.
        if error.chain().any(|cause| cause.to_string().contains("Broken pipe")) {
            return ExitCode::SUCCESS;
        }
        complain(&error);
        ExitCode::FAILURE
    })
}

/// Unlike `eprintln!`, this outlives a closed terminal.
fn complain(problem: &dyn std::fmt::Display) {
    let lines: Vec<_> = format!("{problem:#}").lines().map(tracecap_schemas::printable).collect();
    let _ = writeln!(std::io::stderr(), "tracecap: {}", lines.join("\n"));
}

/// Ends with status 2, for a call that is wrong in a way that the parser cannot see.
fn wrong_call(problem: &str) -> ! {
    complain(&problem);
    std::process::exit(2)
}
