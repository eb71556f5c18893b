//! `tracecap pack`.

use crate::{archives, args, output, progress};
use anyhow::Result;
use std::process::ExitCode;

pub fn run(arguments: args::Pack) -> Result<ExitCode> {
    let archive = archives::open(arguments.archive)?;
    output::write_new(&arguments.output, |file| progress::showing(|| archive.pack(file, arguments.redact)))?;
    Ok(archives::name_damage(&[archive]))
}
