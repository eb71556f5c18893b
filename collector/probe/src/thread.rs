//! Each traced thread's state, from its first call to its end, a fork or the process's exit.

use crate::arch::{set_thread_word, thread_word};
use crate::clock::Ticks;
use crate::lapse::Lapses;
use crate::polls::Polls;
use crate::writer::Writer;
use crate::{agent, keeping_errno, mpi, transport};
use std::cell::{Cell, UnsafeCell};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use tracecap_wire::record::Call;
use tracecap_wire::ring::Header;

/// Ring sizes in words: 2 MiB for the first live thread, 256 KiB for each of the others.
const FIRST_RING: usize = 1 << 18;
const OTHER_RING: usize = 1 << 15;

const UNREGISTERED: usize = 0;
const UNTRACED: usize = 1;

static LIVE_THREADS: AtomicUsize = AtomicUsize::new(0);
/// Set once the agent could not be had, so that each new thread does not try to start one.
static GAVE_UP: AtomicBool = AtomicBool::new(false);
static PROCESS: OnceLock<Option<(libc::pthread_key_t, Ticks)>> = OnceLock::new();

pub struct Thread {
    /// Whether a wrapper is running. The calls that it leads to are the library's own.
    inside: Cell<bool>,
    /// The function and return address that a Fortran entry noted last.
    pub fortran_caller: Cell<(u16, usize)>,
    /// Its ring's, which lives as long as `state`.
    header: *const Header,
    state: UnsafeCell<State>,
}

pub struct State {
    pub recorder: Recorder,
    pub mpi: mpi::ThreadState,
}

/// Times calls and writes them down.
pub struct Recorder {
    pub writer: Writer,
    polls: Polls,
    lapses: Lapses,
    last_end: u64,
}

impl Recorder {
    /// Stamps the call's start and publishes it as in flight.
    #[inline(always)]
    pub fn begin(&mut self, call: &mut Call) {
        call.start = self.writer.ticks.now();
        if call.start.wrapping_sub(self.last_end) > self.writer.header().lapse_ticks.load(Relaxed) {
            self.lapses.check(&mut self.writer, self.last_end, call.start);
        }
        self.writer.header().in_flight.0.set(call);
    }

    #[inline(always)]
    pub fn end(&mut self, call: &mut Call) {
        call.end = self.writer.ticks.now().max(call.start);
        self.last_end = call.end;
        if call.end - call.start > self.writer.header().lapse_ticks.load(Relaxed) {
            self.lapses.check(&mut self.writer, call.start, call.end);
        }
    }

    #[inline(always)]
    pub fn fold(&mut self, poll: &Call) {
        self.polls.fold(&mut self.writer, poll);
        self.writer.header().in_flight.0.clear();
    }

    /// Writes a call after the records that `describe` adds to it.
    #[inline(always)]
    pub fn commit(&mut self, mut call: Call, describe: impl FnOnce(&mut Writer, &mut Call)) {
        self.polls.flush(&mut self.writer);
        describe(&mut self.writer, &mut call);
        self.writer.push(&call);
        self.writer.header().in_flight.0.clear();
    }
}

/// The only way to a thread's state. Dropping it, also when an error handler throws, leaves the wrapper.
pub struct Entered(&'static Thread);

impl Entered {
    #[inline(always)]
    pub fn state(&mut self) -> &mut State {
        // SAFETY: `inside` lets one `Entered` exist at a time, on the owning thread.
        unsafe { &mut *self.0.state.get() }
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.inside.set(false);
    }
}

impl Thread {
    #[inline(always)]
    pub fn current() -> Option<&'static Thread> {
        match thread_word() {
            // SAFETY: `register` stored a box there, which only `thread_ends` frees.
            word if word > UNTRACED => Some(unsafe { &*(word as *const Thread) }),
            UNREGISTERED => register(),
            _ => None,
        }
    }

    /// The MPI call that this thread is in.
    pub fn call_in_flight() -> Option<Call> {
        let thread = (thread_word() > UNTRACED).then(Self::current)??;
        // SAFETY: the ring lives as long as the thread, and its header holds only atomics.
        unsafe { &*thread.header }.in_flight.0.get()
    }

    #[inline(always)]
    pub fn enter(&'static self) -> Option<Entered> {
        (!self.inside.replace(true)).then(|| Entered(self))
    }
}

fn prepare_process() -> Option<(libc::pthread_key_t, Ticks)> {
    *PROCESS.get_or_init(|| {
        let mut key = 0;
        // SAFETY: both callbacks live in this library, which is never unloaded.
        let ready = unsafe {
            libc::pthread_key_create(&mut key, Some(thread_ends)) == 0
                && libc::pthread_atfork(None, None, Some(forked)) == 0
        };
        ready.then(|| (key, Ticks::detect()))
    })
}

pub fn process_ticks() -> Option<Ticks> {
    prepare_process().map(|(_, ticks)| ticks)
}

#[cold]
#[inline(never)]
fn register() -> Option<&'static Thread> {
    set_thread_word(UNTRACED);
    if !agent::is_wanted() || GAVE_UP.load(Relaxed) {
        return None;
    }
    keeping_errno(|| {
        let (key, ticks) = prepare_process()?;
        let first = LIVE_THREADS.fetch_add(1, Relaxed) == 0;
        // SAFETY: no precondition.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        let Some(writer) = Writer::open(if first { FIRST_RING } else { OTHER_RING }, ticks, tid) else {
            GAVE_UP.store(first, Relaxed);
            return None;
        };
        let header = std::ptr::from_ref(writer.header());
        let recorder =
            Recorder { writer, polls: Polls::default(), lapses: Lapses::default(), last_end: ticks.now() };
        let state = UnsafeCell::new(State { recorder, mpi: mpi::ThreadState::new() });
        let thread = Box::leak(Box::new(Thread {
            inside: Cell::new(false),
            fortran_caller: Cell::new((0, 0)),
            header,
            state,
        }));
        let address = std::ptr::from_ref(thread);
        set_thread_word(address as usize);
        // SAFETY: the key was made above.
        unsafe { libc::pthread_setspecific(key, address.cast()) };
        Some(&*thread)
    })
}

unsafe extern "C" fn thread_ends(thread: *mut libc::c_void) {
    // After a fork the key still holds the parent's state, and its ring is the parent's to end.
    if thread as usize == thread_word() {
        set_thread_word(UNREGISTERED);
        LIVE_THREADS.fetch_sub(1, Relaxed);
        // SAFETY: the box from `register`, which nothing refers to any more.
        drop(unsafe { Box::from_raw(thread.cast::<Thread>()) });
    }
}

/// The child must not write to its parent's ring. It gets its own if it makes a traced call.
unsafe extern "C" fn forked() {
    set_thread_word(UNREGISTERED);
    LIVE_THREADS.store(0, Relaxed);
    transport::forked();
}

pub extern "C" fn process_exits() {
    transport::close_all();
    match (LIVE_THREADS.load(Relaxed) > 0).then(Thread::current).flatten() {
        Some(thread) => {
            // Calls from later destructors would reach no reader.
            set_thread_word(UNTRACED);
            // SAFETY: this only touches the ring's atomics, so it is sound even inside a wrapper, as in an abort.
            unsafe { (*thread.state.get()).recorder.writer.close_process() };
        }
        None => transport::close_process(),
    }
}
