//! `tracecap tui`.

use crate::{args, text};
use anyhow::Result;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use tracecap_analyzer::timeline::Cancel;
use tracecap_schemas::archive::newest_in;
use tracecap_tui::{Rows, Services, Theme};

const MOST_ROWS: usize = 1000;

pub fn run(arguments: args::Tui) -> Result<ExitCode> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        crate::wrong_call(
            "the TUI needs a terminal; over ssh add -t, or use `tracecap report --format html`",
        );
    }
    let archives =
        if arguments.archives.is_empty() { vec![newest_in(Path::new("."))?] } else { arguments.archives };
    let theme = Theme::from_environment();
    let theme = Theme { has_unicode: theme.has_unicode && !arguments.ascii, ..theme };
    tracecap_tui::run(archives, theme, Services { query, status: |status| text::status(status, true) })?;
    Ok(ExitCode::SUCCESS)
}

fn query(archive: &Path, query: &str, cancel: &Cancel) -> Result<Rows> {
    let (columns, mut rows) =
        crate::sql::session_on(archive)?.cells(query, MOST_ROWS + 1, || cancel.is_set())?;
    let is_cut = rows.len() > MOST_ROWS;
    rows.truncate(MOST_ROWS);
    Ok(Rows { columns, rows, is_cut })
}
