//! `tracecap run`.

use crate::{args, complain, text};
use anyhow::Result;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use tracecap_analyzer::Scope;
use tracecap_collector::launch;
use tracecap_schemas::Archive;
use tracecap_schemas::archive::layout;
use tracecap_schemas::files::write_whole;

/// The most of the user's allocation that the report may take.
const REPORT_TIME: Duration = Duration::from_secs(10);

pub fn run(arguments: args::Run) -> Result<ExitCode> {
    let finished = launch::run(&arguments.command, arguments.output.as_deref())?;
    finished.trouble.iter().for_each(|trouble| complain(trouble));
    // An empty trace is always worth a word.
    if !arguments.no_report || !layout::has_processes(&finished.archive) {
        report_in_time(finished.archive);
    }
    launch::exit_like(finished.status)
}

fn report_in_time(archive: PathBuf) {
    let later = format!("tracecap report {}", text::shell_word(&archive));
    let (done, result) = channel();
    std::thread::spawn(move || done.send(save_report(&archive)));
    match result.recv_timeout(REPORT_TIME) {
        Ok(Ok(report)) => drop(write!(std::io::stderr(), "\n{report}")),
        Ok(Err(error)) => complain(&error.context("cannot make the report")),
        Err(RecvTimeoutError::Timeout) => {
            complain(&format!("the trace is saved; its report takes a while, so run: {later}"))
        }
        Err(RecvTimeoutError::Disconnected) => {
            complain(&format!("the report failed; to try again, run: {later}"))
        }
    }
}

fn save_report(path: &Path) -> Result<String> {
    let report = tracecap_analyzer::report(&Archive::open(path)?, &Scope::default())?;
    let text = text::report(&report, path);
    for (name, contents) in [("report.txt", &text), ("report.json", &crate::report::json(&report)?)] {
        write_whole(&path.join(name), contents.as_bytes()).unwrap_or_else(|error| complain(&error));
    }
    Ok(text)
}
