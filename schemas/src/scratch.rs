//! Temporary folders. They all lie in one, so that a process that is interrupted can still remove them.

use anyhow::{Context, Result};
use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;
use tempfile::TempDir;

static ROOT: Mutex<Option<TempDir>> = Mutex::new(None);

/// A private folder that goes when it is dropped.
pub fn folder() -> Result<TempDir> {
    let make = || {
        let mut root = ROOT.lock().expect("no holder panics");
        let private = PermissionsExt::from_mode(0o700);
        let root = match &mut *root {
            Some(root) => root,
            none => none.insert(tempfile::Builder::new().prefix("tracecap-").permissions(private).tempdir()?),
        };
        tempfile::tempdir_in(root)
    };
    make().context("cannot make a temporary folder; set TMPDIR to one with room")
}

/// For a process that is about to end. No more can be made after this.
pub fn remove_all() {
    let mut root = ROOT.lock().expect("no holder panics");
    // Another thread may be adding a file.
    root.take().map(|root| (0..10).find(|_| std::fs::remove_dir_all(&root).is_ok()));
    std::mem::forget(root);
}
