//! An archive opened for reading. Whatever state its job left it in, readers see only whole Parquet files.

mod cache;
mod find;
pub mod layout;
mod marker;
mod pack;
mod redact;

pub use cache::SUMMARY;
pub use find::{PACKED, all_under, newest_in};
pub use marker::{FORMAT_VERSION, Marker};

use crate::convert::Journals;
use crate::tables::{self, Host, Run};
use crate::{Row, Table, files};
use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// An agent writes every second. One that is out of sight and silent for this long counts as dead.
const SILENCE: Duration = Duration::from_secs(60);

/// A larger file is not read just to be verified, if it has not changed since it last was.
const VOUCHED_BYTES: u64 = 4 << 20;

/// A file whose rows are left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Damage {
    /// Relative to the archive.
    pub file: PathBuf,
    pub problem: String,
}

impl std::fmt::Display for Damage {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} is damaged ({})", self.file.display(), self.problem)
    }
}

/// Brings a file, named relative to a remote archive, to a local path.
pub type Fetch = Box<dyn Fn(&Path, &Path) -> Result<()> + Send + Sync>;

struct Entry {
    /// Where to read it.
    path: PathBuf,
    bytes: u64,
    modified: Option<SystemTime>,
    is_whole: OnceLock<bool>,
}

pub struct Archive {
    /// As the user named it.
    pub path: PathBuf,
    /// The folder's name, which SQL shows as `run`.
    pub name: String,
    /// Whether an agent is still writing.
    pub live: bool,
    /// The folder itself, or where a packed or remote archive's files are put.
    folder: PathBuf,
    /// By their paths in the archive.
    files: BTreeMap<PathBuf, Entry>,
    fetch: Option<Fetch>,
    hosts: Vec<Host>,
    damage: Mutex<BTreeSet<Damage>>,
    /// Holds unpacked files, or the Parquet form of journals that cannot be converted in place.
    scratch: Option<TempDir>,
}

/// Identifies the kernel and namespace in which a process id means something.
pub fn pid_space() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

/// Whether an agent still runs; None where that cannot be told from here.
pub fn agent_lives(host: &Host) -> Option<bool> {
    let stat = || std::fs::read_to_string(format!("/proc/{}/stat", host.agent_pid));
    (*host.pid_space == pid_space()).then(|| stat().is_ok_and(|stat| !stat.contains(") Z ")))
}

impl Archive {
    fn empty(path: &Path, name: String, scratch: Option<TempDir>) -> Self {
        let folder = scratch.as_ref().map_or(path, TempDir::path).to_owned();
        let (files, fetch, hosts, damage) = Default::default();
        Self { path: path.into(), name, live: false, folder, files, fetch, hosts, damage, scratch }
    }

    /// Opens a folder, or a file that `pack` wrote.
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_file() {
            return Self::unpack(path);
        }
        Marker::read(path)?;
        let name = path.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut archive = Self::empty(path, name, None);
        let unconverted = layout::unconverted(path);
        if !unconverted.is_empty() {
            let scratch = crate::scratch::folder()?;
            for part in unconverted {
                let journal = layout::main_journal(path, &part);
                // An agent that finishes meanwhile takes its journals away, and leaves the files.
                let converted = archive
                    .convert(&part, scratch.path())
                    .or_else(|_| archive.convert(&part, scratch.path()));
                if let Err(error) = converted
                    && journal.exists()
                {
                    archive.note_damage(&journal, &error);
                }
            }
            archive.list(scratch.path());
            archive.scratch = Some(scratch);
        }
        archive.list(path);
        Ok(archive.with_hosts())
    }

    /// Opens an archive that has these files, with their sizes. A table's are fetched only when they are read.
    pub fn open_remote(url: &str, files: Vec<(PathBuf, u64)>, fetch: Fetch) -> Result<Self> {
        let (path, scratch) = (Path::new(url), crate::scratch::folder()?);
        let (name, folder) =
            (path.file_name().unwrap_or_default().display().to_string(), scratch.path().to_owned());
        let is_journal = |file: &Path| file.starts_with(layout::journals(Path::new("")));
        let is_needed =
            |file: &&PathBuf| *file == Path::new(layout::MARKER) || is_journal(file) || cache::is_small(file);
        for file in files.iter().map(|(file, _)| file).filter(is_needed) {
            fetch(file, &folder.join(file))?;
        }
        Marker::read(&folder)?;
        let mut archive = Self { fetch: Some(fetch), ..Self::empty(path, name, Some(scratch)) };
        for part in layout::unconverted(&folder) {
            if let Err(error) = Journals::open(&folder, &part).and_then(|journals| journals.convert(&folder))
            {
                archive.note_damage(&layout::main_journal(&folder, &part), &error);
            }
        }
        archive.list(&folder);
        for (file, bytes) in files.into_iter().filter(|(file, _)| layout::table_of(file).is_some()) {
            let entry = Entry { path: folder.join(&file), bytes, modified: None, is_whole: OnceLock::new() };
            archive.files.entry(file).or_insert(entry);
        }
        Ok(archive.with_hosts())
    }

    fn convert(&mut self, part: &str, scratch: &Path) -> Result<()> {
        let journals = Journals::open(&self.path, part)?;
        let newest = layout::segments(&layout::journals(&self.path), part, "calls").pop();
        let newest = newest.map_or(layout::main_journal(&self.path, part), |segment| {
            layout::calls_journal(&self.path, part, segment)
        });
        let silent = newest.metadata()?.modified()?.elapsed().is_ok_and(|age| age > SILENCE);
        let lives = agent_lives(&journals.host);
        self.live |= !journals.host.finished && lives.unwrap_or(!silent);
        // A silent agent may only be suspended, so its journal stays.
        let damaged = if lives.map_or(journals.host.finished, |lives| !lives) {
            journals.convert(&self.path).or_else(|_| Journals::open(&self.path, part)?.convert(scratch))?
        } else {
            journals.convert(scratch)?
        };
        damaged
            .iter()
            .for_each(|journal| self.note_damage(journal, &"some of its blocks have a wrong checksum"));
        Ok(())
    }

    fn list(&mut self, root: &Path) {
        for path in tables::captured().flat_map(|table| layout::list(&root.join(table.name), "parquet")) {
            let Ok(metadata) = path.metadata() else { continue };
            let (name, modified) =
                (path.strip_prefix(root).unwrap_or(&path).to_owned(), metadata.modified().ok());
            self.files.entry(name).or_insert(Entry {
                path,
                bytes: metadata.len(),
                modified,
                is_whole: OnceLock::new(),
            });
        }
    }

    /// Reads the hosts' rows, and notes which of the files that they list are missing.
    fn with_hosts(mut self) -> Self {
        let here = Path::new("");
        self.hosts = self.rows();
        let listed = self.hosts.iter().flat_map(|host| &host.files).map(|file| PathBuf::from(&**file));
        let parts = self
            .files
            .keys()
            .filter(|file| !file.starts_with(Run::TABLE.name))
            .map(|file| layout::part_of(file));
        let expected =
            listed.chain(parts.map(|part| layout::file(here, Host::TABLE, part))).chain([run_file(here)]);
        for file in expected.filter(|file| !self.files.contains_key(file)) {
            self.note_damage(&file, &"it is missing");
        }
        self
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn note_damage(&self, file: &Path, problem: &dyn std::fmt::Display) {
        let known = self.files.iter().find(|(_, entry)| entry.path == file).map(|(name, _)| name.as_path());
        let file = known.or(file.strip_prefix(&self.folder).ok()).unwrap_or(file).to_owned();
        self.damage
            .lock()
            .expect("no holder panics")
            .insert(Damage { file, problem: format!("{problem:#}") });
    }

    /// The damage that reading has come upon so far.
    pub fn damage(&self) -> Vec<Damage> {
        self.damage.lock().expect("no holder panics").iter().cloned().collect()
    }

    /// A table's whole files, by name. The others are noted as damage.
    pub fn files(&self, table: &Table) -> Vec<PathBuf> {
        self.files_of(table, |_| true)
    }

    /// The same for some parts only. No other file is touched.
    pub fn files_of(&self, table: &Table, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        let files = self
            .files
            .iter()
            .filter(|(name, _)| name.starts_with(table.name) && is_wanted(layout::part_of(name)));
        let check = |name: &Path, entry: &Entry| match &self.fetch {
            Some(fetch) if !entry.path.exists() => {
                fetch(name, &entry.path).and_then(|()| files::verify(&entry.path))
            }
            _ if entry.bytes > VOUCHED_BYTES && self.was_verified() => Ok(()),
            _ => files::verify(&entry.path),
        };
        let is_whole = |(name, entry): &(&PathBuf, &Entry)| {
            *entry.is_whole.get_or_init(|| {
                check(name, entry).inspect_err(|error| self.note_damage(&entry.path, error)).is_ok()
            })
        };
        files.filter(is_whole).map(|(_, entry)| entry.path.clone()).collect()
    }

    /// A file's rows in batches, as far as they can be read.
    fn batches<T: Row>(&self, file: PathBuf) -> impl Iterator<Item = Vec<T>> {
        let batches =
            files::read_rows(&file).inspect_err(|error| self.note_damage(&file, error)).into_iter().flatten();
        batches.map_while(move |batch| batch.inspect_err(|error| self.note_damage(&file, error)).ok())
    }

    /// A table's rows, a few thousand in memory at a time.
    pub fn each<T: Row>(&self) -> impl Iterator<Item = T> {
        self.files(T::TABLE).into_iter().flat_map(|file| self.batches(file)).flatten()
    }

    pub fn rows<T: Row>(&self) -> Vec<T> {
        self.each().collect()
    }

    /// Whether it has parts of more than one host.
    pub fn has_many_hosts(&self) -> bool {
        !self.hosts.iter().map(|host| &host.host).all_equal()
    }

    /// The size of its tables.
    pub fn bytes(&self) -> u64 {
        self.files.values().map(|entry| entry.bytes).sum()
    }
}

pub fn run_file(archive: &Path) -> PathBuf {
    layout::file(archive, Run::TABLE, "run")
}
