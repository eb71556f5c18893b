//! Temporary folders. They all lie in one, so that a process that is interrupted can still remove them.

use anyhow::{Context, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::TempDir;

static ROOT: Mutex<Option<TempDir>> = Mutex::new(None);
static ELSEWHERE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Notes a temporary file that has to lie beside the one that it is to become.
pub fn remove_at_exit(file: &Path) {
    ELSEWHERE.lock().expect("no holder panics").push(file.into());
}

/// A private folder that goes when it is dropped.
pub fn folder() -> Result<TempDir> {
    folder_below(&std::env::temp_dir())
}

/// Has this and all later ones made below `parent`. It must be the first.
pub fn folder_below(parent: &Path) -> Result<TempDir> {
    let make = || {
        let mut root = ROOT.lock().expect("no holder panics");
        let private = PermissionsExt::from_mode(0o700);
        let root = match &mut *root {
            Some(root) => root,
            none => none.insert(
                tempfile::Builder::new().prefix("tracecap-").permissions(private).tempdir_in(parent)?,
            ),
        };
        tempfile::tempdir_in(root)
    };
    make().with_context(|| {
        format!("cannot make a temporary folder in {}; set TMPDIR to one with room", parent.display())
    })
}

/// For a process that is about to end. No more can be made after this.
pub fn remove_all() {
    ELSEWHERE.lock().expect("no holder panics").drain(..).for_each(|file| drop(std::fs::remove_file(file)));
    let mut root = ROOT.lock().expect("no holder panics");
    // Another thread may be adding a file.
    root.take().map(|root| (0..10).find(|_| std::fs::remove_dir_all(&root).is_ok()));
    std::mem::forget(root);
}
