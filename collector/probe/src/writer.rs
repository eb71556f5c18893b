//! The writing end of a thread's ring, and what happens when the agent falls behind.

use crate::clock::Ticks;
use crate::{agent, keeping_errno};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::*;
use std::time::{Duration, Instant};
use tracecap_wire::record::{Call, Communicator, MAX_WORDS, Ranks, Record, Transport};
use tracecap_wire::ring::{Header, Ring};

/// The longest that a thread waits for the agent at a time. After that it drops events, without waiting,
/// until the agent has caught up.
const PATIENCE: Duration = Duration::from_millis(500);
/// The same for an agent that has read nothing yet. It may be slow to start, and can take up no process that is gone.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const NAPS: RangeInclusive<Duration> = Duration::from_micros(20)..=Duration::from_millis(4);
const SMALLEST_RING: usize = 1 << 11;

pub struct Writer {
    ring: Ring,
    head: u64,
    /// How far `head` may go before it is time to look at the reader again.
    limit: u64,
    dropping: bool,
    pub ticks: Ticks,
}

// SAFETY: the ring is mapped for the whole process, and whoever has the writer is its one writer.
unsafe impl Send for Writer {}

impl Writer {
    /// Maps a ring of up to so many words and gives it to the agent.
    pub fn open(words: usize, ticks: Ticks, tid: u32) -> Option<Self> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        // Growing a file past `ulimit -f` raises a signal.
        let mut sizes = (0..).map(|halvings| words >> halvings).take_while(|&words| words >= SMALLEST_RING);
        let capacity = sizes.find(|&words| Ring::mapped_bytes(words) as u64 <= limit.rlim_cur)?;
        let bytes = Ring::mapped_bytes(capacity);
        // SAFETY: maps a new file of the ring's size; `drop` unmaps it.
        let (writer, file) = unsafe {
            let file = libc::memfd_create(c"tracecap".as_ptr(), libc::MFD_CLOEXEC);
            let file = (file >= 0).then(|| OwnedFd::from_raw_fd(file))?;
            if libc::ftruncate(file.as_raw_fd(), bytes as _) != 0 {
                return None;
            }
            let (protection, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_POPULATE);
            let base = libc::mmap(std::ptr::null_mut(), bytes, protection, flags, file.as_raw_fd(), 0);
            if base == libc::MAP_FAILED {
                return None;
            }
            let ring = Ring::new(base.cast(), capacity);
            ring.header().capacity.store(capacity as u32, Relaxed);
            ring.header().tid.store(tid, Relaxed);
            ring.header().lapse_ticks.store(u64::MAX, Relaxed);
            (Self { ring, head: 0, limit: 0, dropping: false, ticks }, file)
        };
        agent::offer_ring(file.as_fd()).then_some(writer)
    }

    #[inline(always)]
    pub fn header(&self) -> &Header {
        self.ring.header()
    }

    /// False where the record was dropped.
    #[inline(always)]
    pub fn push<R: Record>(&mut self, record: &R) -> bool {
        self.push_words(R::KIND, record.words())
    }

    /// Writes a record that ends in text, cut to what fits.
    pub fn push_with_text<R: Record>(&mut self, record: &R, text: &[u8]) -> bool {
        let mut words = [0; MAX_WORDS];
        words[..R::WORDS].copy_from_slice(record.words());
        for (word, chunk) in words[R::WORDS..].iter_mut().zip(text.chunks(8)) {
            *word = chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        }
        self.push_words(R::KIND, &words[..MAX_WORDS.min(R::WORDS + text.len().div_ceil(8))])
    }

    #[inline(always)]
    fn push_words(&mut self, kind: u8, words: &[u64]) -> bool {
        if self.head >= self.limit && !self.make_room(kind, words[0]) {
            return false;
        }
        self.head = self.ring.write(self.head, kind, words);
        true
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, kind: u8, first_word: u64) -> bool {
        let (head, capacity) = (self.head, self.ring.capacity());
        let header = self.ring.header();
        let unread = || head - header.tail.0.load(Acquire);
        let full = capacity - MAX_WORDS as u64;
        let released = || header.state.load(Relaxed) == Header::RELEASED;
        if self.dropping {
            self.dropping = unread() > capacity / 2;
        } else if unread() >= full {
            // With only a little room, many threads would each wait again after a few calls.
            let has_room = self.wait_for_agent(|| unread() <= capacity / 2 || released());
            self.dropping = !has_room || released();
        } else if unread() >= capacity / 2 {
            keeping_errno(agent::wake);
        }
        if self.dropping {
            self.count_loss(kind, first_word);
            return false;
        }
        let unread = unread();
        self.limit = head - unread + if unread < capacity / 2 { capacity / 2 } else { full };
        true
    }

    fn count_loss(&self, kind: u8, first_word: u64) {
        let header = self.header();
        if kind == Transport::KIND {
            return header.lost.store(header.lost.load(Relaxed) + 1, Release);
        }
        if header.first_lost.load(Relaxed) == 0 {
            header.first_lost.store(self.ticks.now(), Relaxed);
        }
        if kind == Call::KIND {
            let flags = (first_word >> 32) as u32;
            let calls = if flags & Call::EMPTY_POLLS != 0 { flags & Call::COUNT } else { 1 };
            header.lost.store(header.lost.load(Relaxed) + u64::from(calls), Release);
        } else if kind == Ranks::KIND || kind == Communicator::KIND {
            header.lost_definition.store(1, Release);
        }
    }

    /// Wakes the agent and sleeps, which leaves it this CPU, until `done` or out of patience.
    fn wait_for_agent(&self, done: impl Fn() -> bool) -> bool {
        keeping_errno(|| {
            let patience = if self.header().tail.0.load(Acquire) == 0 { FIRST_PATIENCE } else { PATIENCE };
            let (start, before_ns) = (Instant::now(), self.header().waited_ns.load(Relaxed));
            if agent::wake() {
                while !done() && start.elapsed() < patience {
                    // Ever more rarely, or many threads that look would leave the agent no CPU.
                    std::thread::sleep((start.elapsed() / 2).clamp(*NAPS.start(), *NAPS.end()));
                    self.header().waited_ns.store(before_ns + start.elapsed().as_nanos() as u64, Relaxed);
                }
            } else if std::io::Error::last_os_error().raw_os_error() == Some(libc::EMFILE) {
                self.header().out_of_descriptors.store(1, Relaxed);
            }
            done()
        })
    }

    /// Tells the agent that the process exits, and lets it read what `/proc` still has.
    pub fn close_process(&self) {
        let state = &self.header().state;
        if state.swap(Header::PROCESS_EXITING, AcqRel) != Header::RELEASED && !self.dropping {
            self.wait_for_agent(|| state.load(Acquire) == Header::RELEASED);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.header().state.store(Header::THREAD_ENDED, Release);
        let base = std::ptr::from_ref(self.header());
        // SAFETY: the mapping from `open`, which nothing else in this process refers to.
        unsafe { libc::munmap(base as _, Ring::mapped_bytes(self.ring.capacity() as usize)) };
    }
}
