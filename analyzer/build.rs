//! Tells this analyzer from all others, so that none takes another's cached results for its own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

fn add(path: &Path, hasher: &mut DefaultHasher) {
    let mut entries: Vec<_> =
        path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    entries.iter().for_each(|entry| add(entry, hasher));
    std::fs::read(path).ok().hash(hasher);
}

fn main() {
    let mut hasher = DefaultHasher::new();
    for source in ["src", "../schemas/src"] {
        add(source.as_ref(), &mut hasher);
        println!("cargo::rerun-if-changed={source}");
    }
    println!("cargo::rustc-env=ANALYZER_VERSION={:08x}", hasher.finish() as u32);
}
