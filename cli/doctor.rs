//! `tracecap doctor`.

use crate::text::Page;
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;
use tracecap_collector::doctor::{Verdict, examine};

pub fn run() -> Result<ExitCode> {
    let (checks, mut page) = (examine(), Page::default());
    for check in &checks {
        let verdict = match check.verdict {
            Verdict::Works => "ok",
            Verdict::Limited => "limited",
            Verdict::Broken => "BROKEN",
        };
        page.item(&format!("{verdict:9}{:14}", check.subject), &check.found);
        check.fix.iter().for_each(|fix| page.item(&format!("{:9}{:14}", "", "Fix"), fix));
    }
    std::io::stdout().write_all(page.finish().as_bytes())?;
    Ok(if checks.iter().any(|check| check.verdict == Verdict::Broken) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
