//! The threads that touch the file system: one appends to the journals, one names code and converts.

use super::code::{Place, Symbols};
use super::mapping::Mapping;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use tracecap_schemas::archive::layout;
use tracecap_schemas::convert::{self, Journals, Names};
use tracecap_schemas::tables::{Code, Host};
use tracecap_schemas::{Row, calls, journal};
use tracecap_wire::ring::Header;

/// The most that may wait for a slow file system. Past it, the rings are left to fill.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// Segments start small, so that a short job's conversion keeps up, and grow, so that a long job has few.
fn segment_rows(segment: u32) -> usize {
    1 << (24 + segment.min(3))
}

/// What the recorder has gathered since it last flushed.
#[derive(Default)]
pub struct Batch {
    rows: Vec<u8>,
    calls: Vec<u8>,
    call_rows: usize,
    /// Places that have a row of `code` but no name yet.
    pub places: Vec<Place>,
    /// The rings of exiting processes, which may go once this batch is written.
    pub release: Vec<Arc<Mapping>>,
}

impl Batch {
    pub fn add<T: Row>(&mut self, rows: &[T]) {
        if !rows.is_empty() {
            journal::append(&mut self.rows, T::TABLE.name, rows);
        }
    }

    pub fn add_calls(&mut self, blocks: &[calls::Block]) {
        if !blocks.is_empty() {
            self.call_rows += blocks.iter().map(calls::Block::rows).sum::<usize>();
            convert::append_calls(&mut self.calls, blocks);
        }
    }

    fn bytes(&self) -> usize {
        self.rows.len() + self.calls.len()
    }
}

enum Chore {
    Name(Vec<Place>),
    Convert(u32),
}

pub struct Output {
    archive: PathBuf,
    part: String,
    batches: Sender<Batch>,
    backlog: Arc<AtomicUsize>,
    threads: [JoinHandle<Result<()>>; 2],
}

impl Output {
    pub fn start(archive: &Path, host: &Host) -> Result<Self> {
        let path = layout::main_journal(archive, &host.part);
        // A reader must find the host's row in any journal that it sees.
        let mut first = Batch::default();
        first.add(std::slice::from_ref(host));
        tracecap_schemas::files::write_whole(&path, &first.rows)?;
        let main = Arc::new(Mutex::new(File::options().append(true).open(&path)?));
        let ((batches, queued), (chores, to_do)) = (channel(), channel());
        let backlog = Arc::new(AtomicUsize::new(0));
        let shared = Shared { archive: archive.into(), host: host.clone(), main };
        let (for_chores, written) = (shared.clone(), backlog.clone());
        let threads = [
            thread::Builder::new().spawn(move || shared.write(queued, &written, &chores))?,
            thread::Builder::new().spawn(move || for_chores.do_chores(to_do))?,
        ];
        Ok(Self { archive: archive.into(), part: host.part.to_string(), batches, backlog, threads })
    }

    pub fn send(&self, batch: Batch) {
        self.backlog.fetch_add(batch.bytes(), Relaxed);
        // The writer stops at its first error, which `finish` returns.
        let _ = self.batches.send(batch);
    }

    pub fn is_behind(&self) -> bool {
        self.backlog.load(Relaxed) > MAX_BACKLOG_BYTES
    }

    pub fn has_failed(&self) -> bool {
        self.threads[0].is_finished()
    }

    /// Waits for all writing, and leaves Parquet in place of the journals.
    pub fn finish(self) -> Result<()> {
        drop(self.batches);
        let results = self.threads.map(|thread| thread.join().ok().context("an output thread panicked")?);
        Journals::open(&self.archive, &self.part)?.convert(&self.archive)?;
        results.into_iter().collect()
    }
}

#[derive(Clone)]
struct Shared {
    archive: PathBuf,
    host: Host,
    main: Arc<Mutex<File>>,
}

impl Shared {
    fn append(&self, bytes: &[u8]) -> std::io::Result<()> {
        self.main.lock().expect("no holder panics").write_all(bytes)
    }

    fn write(&self, batches: Receiver<Batch>, backlog: &AtomicUsize, chores: &Sender<Chore>) -> Result<()> {
        let (mut segment, mut rows, mut file) = (0, 0, None);
        for batch in batches {
            // The rows that calls refer to go first.
            self.append(&batch.rows)?;
            if !batch.calls.is_empty() {
                let path = || layout::calls_journal(&self.archive, &self.host.part, segment);
                let mut open = file.take().map_or_else(|| File::create_new(path()), Ok)?;
                open.write_all(&batch.calls)?;
                (file, rows) = (Some(open), rows + batch.call_rows);
            }
            backlog.fetch_sub(batch.bytes(), Relaxed);
            batch.release.iter().for_each(|ring| ring.header().state.store(Header::RELEASED, Release));
            // Without the chores, `finish` or a reader converts what is left.
            if !batch.places.is_empty() {
                let _ = chores.send(Chore::Name(batch.places));
            }
            if rows >= segment_rows(segment) {
                let _ = chores.send(Chore::Convert(segment));
                (segment, rows, file) = (segment + 1, 0, None);
            }
        }
        Ok(())
    }

    fn do_chores(&self, chores: Receiver<Chore>) -> Result<()> {
        let (symbols, mut names) = (Symbols::new(), Names::default());
        for chore in chores {
            match chore {
                Chore::Name(places) => {
                    let named: Vec<Code> = places.into_iter().map(|place| symbols.name(place)).collect();
                    named.iter().for_each(|code| names.add(code));
                    let mut batch = Batch::default();
                    batch.add(&named);
                    self.append(&batch.rows)?;
                }
                Chore::Convert(segment) => {
                    if !convert::calls_segment(&self.archive, &self.archive, &self.host, segment, &names)? {
                        std::fs::remove_file(layout::calls_journal(&self.archive, &self.host.part, segment))?;
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ten_hours_on_a_thousand_hosts_leave_at_most_20_000_files() {
        let calls = 10 * 3600 * 10_000;
        let segments =
            (1..).find(|&count| (0..count).map(super::segment_rows).sum::<usize>() >= calls).unwrap();
        // `runs` and `clocks` have one file each, and `mpi_calls` has the segments.
        let small_tables = tracecap_schemas::tables::captured().count() - 2;
        assert!(1000 * (segments as usize + small_tables) + 5 <= 20_000);
    }
}
