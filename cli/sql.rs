//! `tracecap sql`.

use crate::args::{self, SqlFormat};
use crate::{archives, complain};
use anyhow::{Context, Result};
use std::io::{BufWriter, IsTerminal, Write, stdin, stdout};
use std::process::ExitCode;
use std::sync::Arc;
use tracecap_schemas::Archive;
use tracecap_schemas::archive::all_under;
use tracecap_sql::{Format, Session};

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
    let archives: Arc<[Archive]> = match &arguments.paths[..] {
        [] => [archives::open(None)?].into(),
        paths => all_under(paths).iter().map(|path| Archive::open(path)).collect::<Result<_>>()?,
    };
    let session = Session::new(archives.clone(), tracecap_analyzer::write_derived)?;
    let answer = |query: &str| {
        let mut out = BufWriter::new(stdout());
        session.run(query.trim_start_matches('\u{feff}'), format, &mut out)?;
        out.flush()?;
        Ok(archives::name_damage(&archives))
    };
    match arguments.command {
        Some(query) => answer(&query),
        None if stdin().is_terminal() => prompt(answer),
        None => answer(&std::io::read_to_string(stdin()).context("cannot read the query")?),
    }
}

fn prompt(answer: impl Fn(&str) -> Result<ExitCode>) -> Result<ExitCode> {
    eprintln!("End each query with `;`. Try `SHOW TABLES;`. Ctrl-D leaves.");
    let mut query = String::new();
    loop {
        eprint!("{}", if query.trim().is_empty() { "sql> " } else { "...> " });
        let at_end = stdin().read_line(&mut query)? == 0;
        if at_end
            || ["exit", "quit", "\\q"].contains(&query.trim().trim_end_matches(';').to_lowercase().as_str())
        {
            return Ok(ExitCode::SUCCESS);
        }
        if query.trim_end().ends_with(';') {
            answer(&std::mem::take(&mut query)).err().iter().for_each(|error| complain(error));
        }
    }
}
