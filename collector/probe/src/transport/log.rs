//! The process's ring of transport records.

use super::Call;
use crate::clock::Ticks;
use crate::thread::{self, Thread};
use crate::writer::Writer;
use crate::{keeping_errno, launchers};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};
use std::sync::{Mutex, PoisonError};
use tracecap_wire::record::{NO_BYTES, Transport};
use tracecap_wire::ring::Header;
use tracecap_wire::transport::{DeviceCounters, What};

/// The ring's size in words: 512 KiB.
const RING: usize = 1 << 16;

struct Log {
    writer: Mutex<Writer>,
    header: &'static Header,
    ticks: Ticks,
}

/// Never freed. The child of a fork starts anew, as another thread may have held the lock.
static LOG: AtomicPtr<Log> = AtomicPtr::new(null_mut());
static TRIED: AtomicBool = AtomicBool::new(false);
static OPENING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread is writing. A signal handler's calls, and our own, are then left out.
    static BUSY: Cell<bool> = const { Cell::new(false) };
    static TID: Cell<i32> = const { Cell::new(0) };
}

#[inline(always)]
fn existing() -> Option<&'static Log> {
    // SAFETY: null, or a leaked box.
    unsafe { LOG.load(Acquire).as_ref() }
}

fn exclusively<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    if BUSY.replace(true) {
        return None;
    }
    let result = keeping_errno(|| crate::uncancelled(work));
    BUSY.set(false);
    result
}

#[cold]
fn open() -> Option<&'static Log> {
    if TRIED.load(Acquire) {
        return existing();
    }
    exclusively(|| {
        while OPENING.swap(true, Acquire) {
            std::thread::yield_now();
        }
        if !TRIED.load(Acquire) {
            let ticks = thread::process_ticks().filter(|_| !launchers::is_plumbing());
            if let Some(writer) = ticks.and_then(|ticks| Writer::open(RING, ticks, 0)) {
                // SAFETY: the writer is never dropped, so its ring stays mapped.
                let (header, ticks) = (unsafe { &*std::ptr::from_ref(writer.header()) }, writer.ticks);
                LOG.store(Box::leak(Box::new(Log { writer: writer.into(), header, ticks })), Release);
            }
            TRIED.store(true, Release);
        }
        OPENING.store(false, Release);
        existing()
    })
}

/// Shows the process to the agent before its first traced call.
pub fn announce() {
    open();
}

/// A record that is being made. It is stamped when it is begun, and again when it is written.
#[derive(Clone, Copy)]
pub struct Entry {
    log: &'static Log,
    pub record: Transport,
}

impl Entry {
    /// None where this process is not traced.
    pub fn begin(call: Call) -> Option<Self> {
        Self::at(call.frame.return_address())
    }

    pub fn at(caller: usize) -> Option<Self> {
        let log = existing().or_else(open)?;
        if TID.get() == 0 {
            // SAFETY: no precondition.
            TID.set(unsafe { libc::syscall(libc::SYS_gettid) } as i32);
        }
        let mut record =
            Transport { tid: TID.get(), caller: caller as u64, mpi_bytes: NO_BYTES, ..Default::default() };
        if let Some(call) = Thread::call_in_flight() {
            (record.mpi_function, record.mpi_site, record.mpi_bytes) = (call.function, call.site, call.bytes);
        }
        record.start = log.ticks.now();
        Some(Self { log, record })
    }

    pub fn about(mut self, object: usize, other: u64, value: u64) -> Self {
        (self.record.object, self.record.other, self.record.value) = (object as u64, other, value);
        self
    }

    pub fn ticks_so_far(&self) -> u64 {
        self.log.ticks.now().wrapping_sub(self.record.start)
    }

    pub fn error(mut self, error: i32) -> Self {
        self.record.error = error;
        self
    }

    pub fn write(self, what: What) {
        self.write_with(what, &[]);
    }

    pub fn write_with(self, what: What, text: &[u8]) {
        let record = Transport { what: what as u16, end: self.log.ticks.now(), ..self.record };
        exclusively(|| {
            Some(self.log.writer.lock().unwrap_or_else(PoisonError::into_inner).push_with_text(&record, text))
        });
    }
}

#[inline(always)]
pub fn counters(device: usize) -> Option<&'static DeviceCounters> {
    existing()?.header.devices.get(device)
}

pub fn forked() {
    LOG.store(null_mut(), Relaxed);
    TRIED.store(false, Relaxed);
    OPENING.store(false, Relaxed);
    TID.set(0);
    super::sockets::forget_all();
}

/// Tells the agent that the process exits, where no thread's ring does.
pub fn close_process() {
    exclusively(|| existing()?.writer.lock().ok().map(|writer| writer.close_process()));
}
