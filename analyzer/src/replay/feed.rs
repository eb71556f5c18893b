//! Reads each host's calls a window at a time, up to a whole window ahead of the replay.
//!
//! A call is stored by when it ended. Reading ahead brings in the long calls that the replay has reached, and
//! the completions that say what a wildcard matched.

use super::ahead::Ahead;
use crate::job::Job;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::path::{Path, PathBuf};
use tracecap_schemas::Archive;
use tracecap_schemas::archive::layout;
use tracecap_schemas::calls::{MPI_CALLS, Window, read_windows};

type Windows = Ahead<anyhow::Result<Window>>;

/// One agent's calls.
struct Source {
    part: String,
    /// By segment. None stands for one that is damaged or missing.
    files: VecDeque<Option<PathBuf>>,
    reading: Option<(PathBuf, Windows)>,
    /// The latest end among the calls read so far.
    read_until: i64,
}

pub enum Fed {
    Window(Box<Window>),
    /// Calls of this agent are missing after this time.
    Hole {
        part: String,
        after: i64,
    },
}

pub struct Feed<'a> {
    archive: &'a Archive,
    job: &'a Job,
    sources: Vec<Source>,
    /// When each source is to be read again.
    due: BinaryHeap<Reverse<(i64, usize)>>,
}

impl<'a> Feed<'a> {
    pub fn new(archive: &'a Archive, job: &'a Job) -> Self {
        let mut parts = BTreeMap::<String, BTreeMap<(u32, bool), Option<PathBuf>>>::new();
        let mut add = |path: &Path, is_whole: bool| {
            let files = parts.entry(layout::part_of(path).into()).or_default();
            let segment = layout::segment_of(path).unwrap_or(files.len() as u32);
            files.insert((segment, is_whole), is_whole.then(|| path.into()));
        };
        archive.files(MPI_CALLS).iter().for_each(|file| add(file, true));
        let damage = archive.damage().into_iter().map(|damage| damage.file);
        damage.filter(|file| layout::segment_of(file).is_some()).for_each(|file| add(&file, false));
        let source = |(part, segments): (_, BTreeMap<(u32, bool), _>)| {
            let (mut files, mut next) = (VecDeque::new(), 0);
            for ((segment, _), file) in segments {
                files.extend((segment > next).then_some(None).into_iter().chain([file]));
                next = segment.saturating_add(1);
            }
            Source { part, files, reading: None, read_until: i64::MIN }
        };
        let sources: Vec<_> = parts.into_iter().map(source).collect();
        Self {
            archive,
            job,
            due: (0..sources.len()).map(|index| Reverse((i64::MIN, index))).collect(),
            sources,
        }
    }

    /// The replay must not pass this time before it calls `next`. None once all is read.
    #[inline]
    pub fn due(&self) -> Option<i64> {
        self.due.peek().map(|due| due.0.0)
    }

    /// Hands the next piece to `take`, with the soonest time at which its source is read again. That returns the time at
    /// which it is needed.
    pub fn next(&mut self, take: impl FnOnce(Fed, i64) -> i64) {
        let Some(Reverse((_, index))) = self.due.pop() else { return };
        let source = &mut self.sources[index];
        let before = source.read_until;
        let fed = match source.read(self.archive) {
            Some(Some(window)) => {
                let last = (0..window.rows()).max_by_key(|&row| window.end_ns(row));
                let end = last.and_then(|row| {
                    Some(self.job.time(self.job.id(window.thread(row).0)?, window.end_ns(row)))
                });
                source.read_until = before.max(end.unwrap_or(before));
                Fed::Window(window.into())
            }
            Some(None) => Fed::Hole { part: source.part.clone(), after: before },
            None => return,
        };
        // Only the one that is likely to come next, so that memory does not double with many hosts.
        let likely = self.due.peek().map_or(index, |due| due.0.1);
        self.sources[likely].reading.iter_mut().for_each(|(_, windows)| windows.prepare());
        let needed = take(fed, before).clamp(before, self.sources[index].read_until);
        self.due.push(Reverse((needed, index)));
    }
}

impl Source {
    /// None at the end; an inner None where calls are missing.
    fn read(&mut self, archive: &Archive) -> Option<Option<Window>> {
        loop {
            let (file, result) = match self.reading.take() {
                Some((file, mut windows)) => match windows.next() {
                    Some(Ok(window)) => {
                        self.reading = Some((file, windows));
                        return Some(Some(window));
                    }
                    other => (file, other.transpose().map(drop)),
                },
                None => {
                    let Some(file) = self.files.pop_front()? else { return Some(None) };
                    let opened = read_windows(&file);
                    (file.clone(), opened.map(|windows| self.reading = Some((file, Ahead::new(windows)))))
                }
            };
            if let Err(error) = result {
                archive.note_damage(&file, &error);
                return Some(None);
            }
        }
    }
}
