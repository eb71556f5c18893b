//! An archive opened for reading. Whatever state its job left it in, readers see only whole Parquet files.

mod find;
pub mod layout;
mod marker;

pub use find::{all_under, newest_in};
pub use marker::{FORMAT_VERSION, Marker};

use crate::convert::Journals;
use crate::tables::{self, Host, Run};
use crate::{Row, Table, files};
use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use tempfile::TempDir;

/// An agent writes every second. One that is out of sight and silent for this long counts as dead.
const SILENCE: Duration = Duration::from_secs(60);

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

pub struct Archive {
    pub path: PathBuf,
    /// The folder's name, which SQL shows as `run`.
    pub name: String,
    /// Whether an agent is still writing.
    pub live: bool,
    /// Each file by its path in the archive, and where to read it.
    files: BTreeMap<PathBuf, PathBuf>,
    damage: Mutex<BTreeSet<Damage>>,
    /// Holds the Parquet form of journals that cannot be converted in place.
    _scratch: Option<TempDir>,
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
    pub fn open(path: &Path) -> Result<Self> {
        Marker::read(path)?;
        let name = path.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut archive = Self {
            path: path.into(),
            name,
            live: false,
            files: BTreeMap::new(),
            damage: Mutex::default(),
            _scratch: None,
        };
        let unconverted = layout::unconverted(path);
        if !unconverted.is_empty() {
            let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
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
            archive._scratch = Some(scratch);
        }
        archive.list(path);
        archive.note_missing_files();
        Ok(archive)
    }

    fn convert(&mut self, part: &str, scratch: &Path) -> Result<()> {
        let journals = Journals::open(&self.path, part)?;
        let silent = layout::main_journal(&self.path, part)
            .metadata()?
            .modified()?
            .elapsed()
            .is_ok_and(|age| age > SILENCE);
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
        for file in tables::captured().flat_map(|table| layout::list(&root.join(table.name), "parquet")) {
            self.files.entry(file.strip_prefix(root).unwrap_or(&file).to_owned()).or_insert(file);
        }
    }

    fn note_missing_files(&self) {
        let here = Path::new("");
        let listed =
            self.rows::<Host>().into_iter().flat_map(|host| host.files).map(|file| PathBuf::from(&*file));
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
    }

    pub fn note_damage(&self, file: &Path, problem: &dyn std::fmt::Display) {
        let known = self.files.iter().find(|(_, at)| *at == file).map(|(name, _)| name.as_path());
        let file = known.or(file.strip_prefix(&self.path).ok()).unwrap_or(file).to_owned();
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
        let files = self.files.iter().filter(|(name, _)| name.starts_with(table.name)).map(|(_, file)| file);
        files
            .filter(|file| files::verify(file).inspect_err(|error| self.note_damage(file, error)).is_ok())
            .cloned()
            .collect()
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

    /// Changes whenever a file is added, removed or rewritten.
    pub fn fingerprint(&self) -> i64 {
        let describe = |(name, file): (_, &PathBuf)| (name, files::stated_checksum(file).ok());
        crate::identity(self.files.iter().map(describe).collect::<Vec<_>>())
    }

    /// Whether it has parts of more than one host.
    pub fn has_many_hosts(&self) -> bool {
        let parts = self.files.keys().filter(|file| file.starts_with(Host::TABLE.name));
        parts.count() > 1 && !self.each::<Host>().map(|host| host.host).all_equal()
    }

    /// The size of its tables.
    pub fn bytes(&self) -> u64 {
        self.files.values().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
    }
}

pub fn run_file(archive: &Path) -> PathBuf {
    layout::file(archive, Run::TABLE, "run")
}
