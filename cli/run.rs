//! `tracecap run`, and the commands that it reads its archive with.

use crate::args::{self, OnHang};
use crate::{complain, text};
use anyhow::Result;
use serde::Serialize;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use tracecap_analyzer::Analysis;
use tracecap_analyzer::report::State;
use tracecap_collector::launch::{self, Options, Standstill};
use tracecap_schemas::Archive;
use tracecap_schemas::archive::layout;
use tracecap_schemas::files::write_whole;

pub fn run(arguments: args::Run) -> Result<ExitCode> {
    let args::Run { output, no_report, duration, max_size, hang_after, on_hang, group, command } = arguments;
    let (kills_on_hang, group) = (on_hang == OnHang::Kill, group.and_then(|group| group.0));
    let finished = launch::run(
        &command,
        &Options { output, duration, max_bytes: max_size, hang_after, kills_on_hang, group },
    )?;
    // An empty trace is always worth a word.
    if let Some(archive) = finished.archive.filter(|archive| !no_report || !layout::has_processes(archive)) {
        launch::report(&archive, &format!("tracecap report {}", text::shell_word(&archive)));
    }
    launch::exit_like(finished.status)
}

fn save(archive: &Path, name: &str, text: &str, value: &impl Serialize) {
    let write =
        |extension, text: &str| write_whole(&archive.join(name).with_extension(extension), text.as_bytes());
    write("txt", text)
        .and_then(|()| write("json", &crate::report::json(value)?))
        .unwrap_or_else(|error| complain(&error));
}

pub fn save_report(path: &Path) -> Result<ExitCode> {
    let Analysis { report, status } = Analysis::of(&Archive::open(path)?);
    let text = text::report(&report, path);
    let _ = write!(std::io::stderr(), "\n{text}");
    save(path, "report", &text, &report);
    if report.run.state == State::Killed && !path.join("status.txt").exists() {
        save(path, "status", &text::status(&status, true), &status);
    }
    Ok(ExitCode::SUCCESS)
}

pub fn save_status(path: &Path) -> Result<ExitCode> {
    let status = Analysis::of(&Archive::open(path)?).status;
    std::io::stdout().write_all(text::status(&status, false).as_bytes())?;
    save(path, "status", &text::status(&status, true), &status);
    let standstill = match status.run.state {
        State::Running if status.is_hung => Standstill::Hung,
        State::Running if status.quiet_s.is_some() => Standstill::Computing,
        _ => Standstill::Unknown,
    };
    Ok((standstill as u8).into())
}
