//! `tracecap sql`, and the workers that it may use.

mod prompt;

use crate::args::{self, SqlFormat};
use crate::{archives, complain, progress};
use anyhow::{Context, Result};
use std::io::{BufWriter, IsTerminal, Write, stdin, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use tracecap_analyzer::write_derived;
use tracecap_schemas::{Archive, scratch};
use tracecap_sql::{Format, Options, Session};

pub fn run(arguments: args::Sql) -> Result<ExitCode> {
    let format = match arguments.format {
        SqlFormat::Table => Format::Table,
        SqlFormat::Csv => Format::Csv,
        SqlFormat::Json => Format::Json,
        SqlFormat::Parquet if stdout().is_terminal() => {
            crate::wrong_call("Parquet is binary; add `> FILE.parquet`")
        }
        SqlFormat::Parquet => Format::Parquet,
    };
    let from_file = arguments.file.map(|file| {
        std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))
    });
    let query = arguments.command.map(Ok).or(from_file).transpose()?;
    // Workers must be able to read what is unpacked, fetched or worked out.
    arguments
        .cluster
        .iter()
        .filter(|folder| folder.is_dir())
        .try_for_each(|folder| scratch::folder_below(folder).map(drop))?;
    let (archives, is_whole) = open(&arguments.paths)?;
    let session = Session::new(
        archives.clone(),
        Options { derive: write_derived, memory_bytes: arguments.memory, cluster: arguments.cluster },
    )?;
    let answer = |query: &str, is_cancelled: &dyn Fn() -> bool| {
        let mut out = BufWriter::new(stdout());
        progress::showing(|| session.run(query, format, &mut out, progress::end, is_cancelled))?;
        out.flush()?;
        let status = archives::name_damage(&archives);
        Ok(if is_whole { status } else { ExitCode::FAILURE })
    };
    match query {
        Some(query) => answer(&query, &|| false),
        None if stdin().is_terminal() => prompt::run(answer),
        None => answer(&std::io::read_to_string(stdin()).context("cannot read the query")?, &|| false),
    }
}

/// Also returns whether every one could be opened.
fn open(paths: &[PathBuf]) -> Result<(Arc<[Archive]>, bool)> {
    if paths.is_empty() {
        return Ok(([archives::open(None)?].into(), true));
    }
    let (archives, mut problems) = progress::showing(|| tracecap_sql::open_all(paths));
    let fatal = archives.is_empty().then(|| problems.pop()).flatten();
    problems.iter().for_each(|problem| complain(&format!("LEFT OUT: {problem:#}")));
    fatal.map_or(Ok((archives.into(), problems.is_empty())), Err)
}

/// A session is kept, with the tables that it has worked out, unless its job still runs.
pub fn session_on(path: &Path) -> Result<Arc<Session>> {
    static KEPT: Mutex<Vec<(PathBuf, Arc<Session>)>> = Mutex::new(Vec::new());
    let mut kept = KEPT.lock().expect("no holder panics");
    if let Some((_, session)) = kept.iter().find(|(known, _)| known == path) {
        return Ok(session.clone());
    }
    let archives: Arc<[Archive]> = [Archive::open(path)?].into();
    let session = Arc::new(Session::new(
        archives.clone(),
        Options { derive: write_derived, memory_bytes: None, cluster: None },
    )?);
    kept.extend((!archives[0].live).then(|| (path.into(), session.clone())));
    Ok(session)
}

#[cfg(feature = "distributed")]
pub fn serve(arguments: args::Worker) -> Result<()> {
    tracecap_sql::cluster::serve(
        &arguments.cluster,
        arguments.listen,
        arguments.memory,
        write_derived,
        |line| complain(&line),
    )
}

#[cfg(not(feature = "distributed"))]
pub fn serve(_: args::Worker) -> Result<()> {
    anyhow::bail!("this tracecap has no workers; install it with `--features distributed`")
}
