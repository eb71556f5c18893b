//! Files that a command leaves behind: whole ones that it was asked for, and no others.

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tracecap_schemas::scratch;

static IS_CATCHING: AtomicBool = AtomicBool::new(false);

/// Writes a private file that gets its name only when it is whole.
pub fn write_new(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    ensure!(
        !path.exists(),
        "{} already exists, and tracecap overwrites nothing; remove it, or name another file",
        path.display()
    );
    let work = || {
        let file = tempfile::NamedTempFile::new_in(
            std::path::absolute(path)?.parent().context("it has no folder")?,
        )?;
        scratch::remove_at_exit(file.path());
        write(file.as_file())?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    work().with_context(|| format!("cannot write {}", path.display()))
}

pub fn clean_up() {
    crate::progress::end();
    tracecap_tui::restore_terminal();
    scratch::remove_all();
}

/// Runs work that asks now and then whether Ctrl-C was pressed.
pub fn catching_ctrl_c<T>(work: impl FnOnce(&dyn Fn() -> bool) -> T) -> T {
    IS_CATCHING.store(true, SeqCst);
    let result = work(&|| !IS_CATCHING.load(SeqCst));
    IS_CATCHING.store(false, SeqCst);
    result
}

/// Makes Ctrl-C and its like clean up before they end this process.
pub fn clean_up_on_signals() -> Result<()> {
    let caught = [SIGHUP, SIGINT, SIGTERM]
        .into_iter()
        .filter(|&signal| !tracecap_collector::launch::is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(caught)?;
    let wait = move || {
        // While Ctrl-C is caught, only a second one ends the process.
        for signal in signals.forever().filter(|&signal| signal != SIGINT || !IS_CATCHING.swap(false, SeqCst))
        {
            clean_up();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    Ok(std::thread::Builder::new().spawn(wait).map(drop)?)
}
