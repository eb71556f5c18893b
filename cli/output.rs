//! Files that a command leaves behind: whole ones that it was asked for, and no others.

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tracecap_schemas::scratch;

static UNFINISHED: Mutex<Option<PathBuf>> = Mutex::new(None);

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
        *UNFINISHED.lock().expect("no holder panics") = Some(file.path().into());
        write(file.as_file())?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    work().with_context(|| format!("cannot write {}", path.display()))
}

pub fn clean_up() {
    UNFINISHED
        .lock()
        .into_iter()
        .filter_map(|mut path| path.take())
        .for_each(|path| drop(std::fs::remove_file(path)));
    scratch::remove_all();
}

/// Makes Ctrl-C and its like clean up before they end this process.
pub fn clean_up_on_signals() -> Result<()> {
    let caught = [SIGHUP, SIGINT, SIGTERM]
        .into_iter()
        .filter(|&signal| !tracecap_collector::launch::is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(caught)?;
    let wait = move || {
        for signal in signals.forever() {
            clean_up();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    Ok(std::thread::Builder::new().spawn(wait).map(drop)?)
}
