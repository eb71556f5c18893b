//! Questions to Slurm.

use anyhow::{Context, Result};
use std::process::{Command, Stdio};

/// What `squeue` says of a job in this format.
pub fn ask(job: &str, format: &str) -> Result<String> {
    let options = ["--noheader".into(), format!("--format={format}"), format!("--jobs={job}")];
    let output =
        Command::new("squeue").args(options).stdin(Stdio::null()).output().context("cannot run squeue")?;
    let answer = String::from_utf8_lossy(&output.stdout).lines().next().map(Into::into);
    answer.with_context(|| {
        format!(
            "Slurm has no job {job}; `squeue --me` lists yours. {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )
    })
}
