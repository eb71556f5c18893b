//! One thread's shared-memory buffer: a [`Header`], then a ring of records with one writer and one reader.

use crate::record::{Call, Head, MAX_WORDS, Record};
use crate::transport::{DEVICES, DeviceCounters};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

/// How many different polls can fold at once, as in a loop over a test and a probe.
pub const POLL_SLOTS: usize = 4;

/// A wait for more requests than this is taken to be for all that are open.
pub const AWAITED: usize = 32;

/// Keeps what one side writes off the cache lines that the other side writes.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// A [`Call`] that the reader may look at while the writer changes it. A zero start means none.
#[repr(C)]
pub struct CallSlot([AtomicU64; Call::WORDS]);

impl CallSlot {
    const START: usize = std::mem::offset_of!(Call, start) / 8;

    #[inline(always)]
    pub fn set(&self, call: &Call) {
        for (slot, word) in self.0.iter().zip(call.words()) {
            slot.store(*word, Relaxed);
        }
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.0[Self::START].store(0, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> Option<Call> {
        Call::from_words(&self.0.each_ref().map(|word| word.load(Relaxed))).filter(|call| call.start != 0)
    }
}

#[repr(C)]
pub struct Header {
    /// Words written so far.
    pub head: Apart<AtomicU64>,
    /// Words read so far.
    pub tail: Apart<AtomicU64>,
    /// The call that the thread is in, so that a hang or a kill shows it with no help from the thread.
    pub in_flight: Apart<CallSlot>,
    /// The requests that it waits for, and how many. A send-receive has its source and tag in the first.
    pub awaited_count: AtomicU64,
    pub awaited: [AtomicU64; AWAITED],
    /// Polls that are folded but not yet in the ring.
    pub polls: [CallSlot; POLL_SLOTS],
    /// Set by the agent where it cannot see the scheduler: intervals over this many ticks are checked for a
    /// [`Lapse`](crate::record::Lapse).
    pub lapse_ticks: AtomicU64,
    /// Events that did not fit, and when the first of them was.
    pub lost: AtomicU64,
    pub first_lost: AtomicU64,
    /// Nanoseconds that the thread has waited for the agent.
    pub waited_ns: AtomicU64,
    /// Whether a lost event defined a communicator, so that handles may now be stale.
    pub lost_definition: AtomicU32,
    /// Whether the process had no descriptor left to wake the agent with.
    pub out_of_descriptors: AtomicU32,
    /// The ring's words, a power of two.
    pub capacity: AtomicU32,
    /// Zero for the ring that all of a process's threads write their transport records to.
    pub tid: AtomicU32,
    /// One of the constants below.
    pub state: AtomicU32,
    /// Used in the transport ring only.
    pub devices: [DeviceCounters; DEVICES],
}

impl Header {
    pub const THREAD_ENDED: u32 = 1;
    /// The process is exiting, and waits briefly for [`Header::RELEASED`].
    pub const PROCESS_EXITING: u32 = 2;
    /// The agent has all that it will take from this ring.
    pub const RELEASED: u32 = 3;
}

/// A view of a mapped ring.
#[derive(Clone, Copy)]
pub struct Ring {
    header: *const Header,
    mask: u64,
}

impl Ring {
    /// A record never wraps: it runs on into slack after the ring's end.
    pub const fn mapped_bytes(capacity: usize) -> usize {
        size_of::<Header>() + (capacity + MAX_WORDS) * 8
    }

    /// # Safety
    /// `base` is a shared mapping of `mapped_bytes(capacity)` that outlives the view and its copies.
    pub unsafe fn new(base: *mut u8, capacity: usize) -> Self {
        Self { header: base.cast(), mask: capacity as u64 - 1 }
    }

    #[inline(always)]
    pub fn header(&self) -> &Header {
        // SAFETY: `new`'s contract; the header holds only atomics.
        unsafe { &*self.header }
    }

    pub fn capacity(&self) -> u64 {
        self.mask + 1
    }

    #[inline(always)]
    fn at(&self, position: u64) -> *mut u64 {
        // SAFETY: the mask keeps the offset inside the mapping.
        unsafe { self.header.add(1).cast::<u64>().cast_mut().add((position & self.mask) as usize) }
    }

    /// Writes a record at `head` and returns the new head. The caller has checked that it fits.
    #[inline(always)]
    pub fn write(&self, head: u64, kind: u8, words: &[u64]) -> u64 {
        let words = &words[..words.len().min(MAX_WORDS)];
        let first = Head { kind, words: words.len() as u8 }.stamp(words[0]);
        // SAFETY: the slack holds any record, and the reader stays behind the published head.
        unsafe {
            let to = self.at(head);
            to.write(first);
            for (i, word) in words.iter().enumerate().skip(1) {
                // Word by word: a wider load of fields that were just stored would wait for all the MPI library's stores.
                to.add(i).write_volatile(*word);
            }
        }
        let head = head + words.len() as u64;
        self.header().head.0.store(head, Release);
        head
    }

    /// Starts to fetch the records that lie some way after `position`. They are in another CPU's cache.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables, reason = "it is only a hint"))]
    pub fn prefetch(&self, position: u64) {
        #[cfg(target_arch = "x86_64")]
        for ahead in [256, 264] {
            // SAFETY: a prefetch reads nothing.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
                    self.at(position + ahead).cast(),
                )
            };
        }
    }

    /// Overwrites the start of a record that has been read. A cache line that both CPUs hold costs the writer 100 ns
    /// where they share no cache, and one that only the reader holds costs it nothing.
    #[inline(always)]
    pub fn discard(&self, position: u64) {
        // SAFETY: the writer leaves this word until the tail passes.
        unsafe { self.at(position).write_volatile(0) };
    }

    /// The record at `position`, which is below the published head.
    #[inline]
    pub fn read(&self, position: u64) -> &[u64] {
        let from = self.at(position);
        // SAFETY: a length is at most the slack, and the writer leaves these words until the tail passes.
        unsafe { std::slice::from_raw_parts(from, usize::from(Head::of(from.read()).words).max(1)) }
    }
}
