//! `tracecap completions` and `tracecap man`.

use crate::args::Cli;
use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use std::io::Write;
use std::path::Path;

/// Without the commands that only tracecap itself calls.
fn public() -> Command {
    let all = Cli::command();
    let public = Command::new("tracecap")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default());
    public.subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), "tracecap", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn man(folder: &Path) -> Result<()> {
    let write = || std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(public(), folder));
    write().with_context(|| format!("cannot write to {}", folder.display()))
}
