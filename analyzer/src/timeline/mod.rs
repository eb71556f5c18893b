//! A run as lanes in time, which every view draws on.
//!
//! One replay fills a [`recorder`] with [`item`]s: calls with their waits, and what held each thread. They go on a
//! [`tape`] that is kept in the archive, with an [`index`], an overview and the whole run's [`totals`]. A [`Timeline`] reads only the
//! chunks that a question needs, to make [`rows`] or [`charts`], or to [`explore`].

mod below;
mod charts;
mod explore;
mod grid;
mod index;
mod item;
mod recorder;
mod rows;
mod tape;
mod totals;

pub use charts::{Bar, Chart, Figure, Plot, Topic};
pub use grid::{Grid, Shade};
pub use index::{Index, Label, Lane, LaneKind, Place, Rank};
pub use item::{Activity, Call, Item, Kind, LabelId, LaneId, Spot};
pub(crate) use recorder::Recorder;

use crate::derived::Sinks;
use crate::job::Job;
use crate::{Analysis, cache};
use anyhow::{Context, Result};
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tape::Chunk;
use tracecap_schemas::{Archive, files, scratch};

/// Lets one thread call off another's work.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub struct Timeline {
    index: Index,
    file: File,
    /// Where it is kept, so that it can be made again if a chunk is damaged.
    path: Option<PathBuf>,
    is_damaged: AtomicBool,
}

impl std::ops::Deref for Timeline {
    type Target = Index;

    fn deref(&self) -> &Index {
        &self.index
    }
}

impl Timeline {
    /// It is made once, and kept in the archive where that may be written to.
    pub fn of(archive: &Archive) -> Result<Self> {
        let name = cache::name("timeline");
        let open = |file: File, path| {
            let mut index: Index = tape::read_index(&file)?;
            index.analysis.rename(&archive.name);
            Some(Self { index, file, path, is_damaged: false.into() })
        };
        if let Some(timeline) =
            archive.cached(&name).and_then(|path| open(File::open(&path).ok()?, Some(path)))
        {
            return Ok(timeline);
        }
        let record = |file: &File| -> Result<()> {
            let job = Job::load(archive);
            let mut sinks =
                Sinks { recorder: Some(Recorder::new(file.try_clone()?, &job)), ..Sinks::default() };
            let (analysis, replayed) = Analysis::whole(archive, &job, &mut sinks);
            Ok(sinks
                .recorder
                .context("it was put there above")?
                .finish(archive, &job, &replayed, &analysis)?)
        };
        let keep = || {
            let file = files::unnamed_beside(&archive.cache_slot(&name)?).ok()?;
            scratch::remove_at_exit(file.path());
            record(file.as_file()).ok()?;
            match archive.cache_slot(&name) {
                Some(path) => open(file.persist(&path).ok()?, Some(path)),
                None => open(file.into_file(), None),
            }
        };
        keep().map(Ok).unwrap_or_else(|| {
            let file = tempfile::tempfile()?;
            record(&file).context("cannot write the timeline; set TMPDIR to a folder with room")?;
            open(file, None).context("the timeline does not read back")
        })
    }

    /// Whether some of what was read was damaged. The next reader makes it again.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    fn read(&self, chunk: &Chunk) -> Vec<Item> {
        let mut items = Vec::new();
        if chunk.read(&self.file, &mut items).is_none() && !self.is_damaged.swap(true, Relaxed) {
            self.path.iter().for_each(|path| drop(std::fs::remove_file(path)));
        }
        items
    }

    fn chunks(&self, lane: LaneId, span: &Range<i64>) -> impl Iterator<Item = &Chunk> + use<'_> {
        let span = span.clone();
        self.lanes[lane as usize]
            .chunks
            .iter()
            .filter(move |chunk| chunk.span.start < span.end && chunk.span.end >= span.start)
    }

    /// Those that touch a stretch. Calls and holds come in order.
    pub fn items(&self, lane: LaneId, span: Range<i64>) -> impl Iterator<Item = Item> {
        self.chunks(lane, &span)
            .flat_map(|chunk| self.read(chunk))
            .filter(move |item| item.start < span.end && item.end >= span.start)
    }
}
