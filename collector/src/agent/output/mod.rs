//! The threads that touch the file system: one appends to the journals, one names code and converts.

mod batch;
mod room;

pub use batch::Batch;
pub use room::Space;

use super::code::{Place, Symbols};
use anyhow::{Context, Result};
use foldhash::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use tracecap_schemas::archive::layout;
use tracecap_schemas::calls::Moment;
use tracecap_schemas::convert::{self, Journals, Names};
use tracecap_schemas::tables::{Code, Host};
use tracecap_schemas::{files, journal};
use tracecap_wire::ring::Header;

/// The most that may wait for a slow file system. Past it, the rings are left to fill.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

enum Chore {
    Name(Vec<Place>),
    Convert { segment: u32, share: u64 },
}

struct Shared {
    archive: PathBuf,
    host: Host,
    max_bytes: u64,
    main: Mutex<File>,
    main_bytes: AtomicU64,
    backlog: AtomicUsize,
    ranks: Mutex<HashMap<i64, i32>>,
}

pub struct Output {
    shared: Arc<Shared>,
    batches: Sender<Batch>,
    threads: [JoinHandle<Result<()>>; 2],
}

impl Output {
    pub fn start(archive: &Path, host: &Host, max_bytes: u64) -> Result<Self> {
        let path = layout::main_journal(archive, &host.part);
        // A reader must find the host's row in any journal that it sees.
        let mut first = Batch::default();
        first.add(std::slice::from_ref(host));
        files::write_whole(&path, &first.rows)?;
        let main = File::options().append(true).open(&path)?.into();
        let ((batches, queued), (chores, to_do)) = (channel(), channel());
        let (main_bytes, backlog, ranks) = Default::default();
        let shared = Arc::new(Shared {
            archive: archive.into(),
            host: host.clone(),
            max_bytes,
            main,
            main_bytes,
            backlog,
            ranks,
        });
        let (for_writing, for_chores) = (shared.clone(), shared.clone());
        let threads = [
            thread::Builder::new()
                .spawn(move || for_writing.write(queued, &chores).context("cannot write the journal"))?,
            thread::Builder::new().spawn(move || for_chores.do_chores(to_do))?,
        ];
        Ok(Self { shared, batches, threads })
    }

    pub fn send(&self, batch: Batch, ranks: impl Iterator<Item = (i64, i32)>) {
        self.shared.ranks.lock().expect("no holder panics").extend(ranks);
        self.shared.backlog.fetch_add(batch.bytes(), Relaxed);
        // The writer stops at its first error, which `finish` returns.
        let _ = self.batches.send(batch);
    }

    pub fn is_behind(&self) -> bool {
        self.shared.backlog.load(Relaxed) > MAX_BACKLOG_BYTES
    }

    pub fn space(&self, share: f64) -> Space {
        Space::after(self.shared.main_bytes.load(Relaxed), self.shared.bytes_of(share))
    }

    pub fn has_failed(&self) -> bool {
        self.threads[0].is_finished()
    }

    /// Waits for all writing, and leaves Parquet in place of the journals.
    pub fn finish(self) -> Result<()> {
        drop(self.batches);
        let written = self.threads.map(|thread| thread.join().ok().context("an output thread panicked")?);
        let Shared { archive, host, .. } = &*self.shared;
        let converted = Journals::open(archive, &host.part).and_then(|journals| journals.convert(archive));
        written.into_iter().chain([converted.map(drop)]).collect()
    }
}

impl Shared {
    fn bytes_of(&self, share: f64) -> u64 {
        (self.max_bytes as f64 * share) as u64
    }

    fn append(&self, bytes: &[u8]) -> std::io::Result<()> {
        self.main_bytes.fetch_add(bytes.len() as u64, Relaxed);
        self.main.lock().expect("no holder panics").write_all(bytes)
    }

    fn write(&self, batches: Receiver<Batch>, chores: &Sender<Chore>) -> Result<()> {
        let create = |segment| {
            File::create_new(layout::calls_journal(&self.archive, &self.host.part, segment))
                .inspect(files::share)
        };
        let (mut segment, mut rows, mut bytes, mut file, mut in_flight) = (0, 0, 0, create(0)?, None);
        for mut batch in batches {
            // The rows that calls refer to go first.
            self.append(&batch.rows)?;
            self.backlog.fetch_sub(batch.bytes(), Relaxed);
            let share = self.bytes_of(batch.share);
            if batch.call_rows > 0 && room::is_segment_full(segment, rows, bytes, share) {
                file = create(segment + 1)?;
                // Without the chores, `finish` or a reader converts what is left.
                let _ = chores.send(Chore::Convert { segment, share });
                (segment, rows, bytes) = (segment + 1, 0, 0);
            }
            if batch.call_rows == 0 && batch.moment.in_flight == in_flight {
                batch.moment.in_flight = None;
            } else {
                in_flight.clone_from(&batch.moment.in_flight);
            }
            journal::append(&mut batch.calls, Moment::BLOCK, &[batch.moment]);
            file.write_all(&batch.calls)?;
            (rows, bytes) = (rows + batch.call_rows, bytes + batch.calls.len() as u64);
            batch.release.iter().for_each(|ring| ring.header().state.store(Header::RELEASED, Release));
            if !batch.places.is_empty() {
                let _ = chores.send(Chore::Name(batch.places));
            }
            if batch.has_progress {
                // `run` makes the file, if it watches for hangs.
                let progress = File::options().write(true).open(layout::progress(&self.archive));
                let _ = progress.and_then(|file| file.set_modified(std::time::SystemTime::now()));
            }
        }
        Ok(())
    }

    fn do_chores(&self, chores: Receiver<Chore>) -> Result<()> {
        let (symbols, mut names, mut segments) =
            (Symbols::new(), Names::default(), room::Segments::default());
        let Self { archive, host, .. } = self;
        for chore in chores {
            match chore {
                Chore::Name(places) => {
                    let named: Vec<Code> = places.into_iter().map(|place| symbols.name(place)).collect();
                    named.iter().for_each(|code| names.add(code));
                    let mut batch = Batch::default();
                    batch.add(&named);
                    self.append(&batch.rows)?;
                }
                Chore::Convert { segment, share } => {
                    if !convert::calls_segment(archive, archive, &mut host.clone(), segment, false, &names)? {
                        std::fs::remove_file(layout::calls_journal(archive, &host.part, segment))?;
                    }
                    let ranks = self.ranks.lock().expect("no holder panics").clone();
                    segments.add(segment, share, archive, host, &ranks)?;
                }
            }
        }
        Ok(())
    }
}
