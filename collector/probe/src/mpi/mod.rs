//! The wrapper behind every MPI export. It is generic over the function's id, so that each function gets
//! only the code that its row in the call table needs.

#[macro_use]
mod arguments;
mod abi;
mod bytes;
mod communicators;
mod library;
mod requests;

use crate::arch::Frame;
use crate::loader::Next;
use crate::python::PythonSites;
use crate::thread::{State, Thread};
use crate::writer::Writer;
use arguments::{forward, int_at};
use library::Library;
use std::sync::atomic::Ordering::Relaxed;
use tracecap_wire::record::{ANY, Call, NO_BYTES, NONE};
use tracecap_wire::{Action, Function};

pub struct ThreadState {
    /// None for an unknown MPI, whose calls are only timed.
    library: Option<&'static Library>,
    sizes: bytes::TypeSizes,
    requests: requests::Requests,
    python: PythonSites,
}

impl ThreadState {
    pub fn new() -> Self {
        Self {
            library: Library::get(),
            sizes: Default::default(),
            requests: Default::default(),
            python: PythonSites::new(),
        }
    }
}

/// Notes who called a Fortran entry, since the C call that follows returns into the binding.
pub extern "C" fn fortran_call<const ID: u16>(frame: Frame, next: &Next, entry: usize) -> usize {
    note_fortran_caller(ID, frame, next, entry)
}

#[inline(never)]
fn note_fortran_caller(id: u16, frame: Frame, next: &Next, entry: usize) -> usize {
    if let Some(thread) = Thread::current() {
        thread.fortran_caller.set((id, frame.return_address()));
    }
    next.address(entry)
}

pub extern "C-unwind" fn call<const ID: u16>(frame: Frame, next: &Next, entry: usize) -> usize {
    let real = next.address(entry);
    if const { matches!(Function(ID).action(), Action::FreeType) } {
        // Before, too: another thread may be given the handle the moment that it is free.
        bytes::forget_type_sizes();
        let result = forward::<ID>(real, frame, None);
        bytes::forget_type_sizes();
        return result;
    }
    let Some((thread, mut entered)) = Thread::current().and_then(|thread| Some((thread, thread.enter()?)))
    else {
        return forward::<ID>(real, frame, None);
    };
    let State { recorder, mpi } = entered.state();
    let site = match thread.fortran_caller.replace((0, 0)) {
        // A binding may choose the large-count twin.
        (id, caller @ 1..) if Function(id).is_like(Function(ID)) => caller as u64,
        _ => mpi.python.site(frame.return_address(), &mut recorder.writer),
    };
    let mut call = Call { function: ID, site, peer: NONE, tag: NONE, bytes: NO_BYTES, ..Default::default() };
    let mut statuses = None;
    if let Some(library) = mpi.library {
        describe_entry::<ID>(library, mpi, frame, &mut call);
        statuses = mpi.requests.prepare::<ID>(&library.abi, frame);
        mpi.requests.publish::<ID>(&library.abi, frame, recorder.writer.header());
    }

    recorder.begin(&mut call);
    if const { matches!(Function(ID).action(), Action::Abort) } {
        // No destructor runs after this call.
        recorder.writer.close_process();
    }
    let result = forward::<ID>(real, frame, statuses);
    recorder.end(&mut call);

    let outcome = argument!(frame, "flag").or(argument!(frame, "polled_outcount"));
    if result as i32 != 0 {
        recorder.commit(Call { flags_and_count: Call::FAILED, ..call }, |writer, call| {
            if let (Some(library), Some(array)) = (mpi.library, argument!(frame, "requests")) {
                mpi.requests.describe_failure(&library.abi, array, writer, call);
            }
        });
    // SAFETY: the call succeeded, so it has written its flag.
    } else if outcome.is_some_and(|flag| unsafe { int_at(flag, 0) } == 0) {
        recorder.fold(&call);
    } else {
        recorder.commit(
            call,
            #[inline(always)]
            |writer, call| describe_success::<ID>(mpi, frame, statuses, writer, call),
        );
    }
    result
}

/// What a hung call should show.
#[inline(always)]
fn describe_entry<const ID: u16>(library: &Library, mpi: &mut ThreadState, frame: Frame, call: &mut Call) {
    let abi = &library.abi;
    let not_null = |pointer: Option<usize>| pointer.filter(|&pointer| pointer != 0);
    // SAFETY: a call that frees a handle is given a pointer to it.
    call.comm = unsafe {
        let freed_comm = not_null(argument!(frame, "old_comm")).map(|at| abi.handle_at(at, 0));
        let freed_file = not_null(argument!(frame, "old_file")).map(|at| (at as *const u64).read());
        // A file is a pointer in every ABI.
        let file = argument!(frame, "file").map(|file| file as u64);
        argument!(frame, "comm")
            .map(|comm| abi.handle(comm))
            .or(file)
            .or(freed_comm)
            .or(freed_file)
            .unwrap_or(0)
    };
    call.peer = argument!(frame, "peer").map_or(NONE, |peer| abi.rank(peer as i32));
    call.tag = argument!(frame, "tag").map_or(NONE, |tag| (tag as i32).max(ANY));
    if const { !bytes::needs_communicator(Function(ID)) } {
        call.bytes = bytes::of::<ID>(library, &mut mpi.sizes, frame, call).unwrap_or(NO_BYTES);
    }
    if const { matches!(Function(ID).action(), Action::Finalize) } {
        call.comm = abi.world;
    }
}

#[inline(always)]
fn describe_success<const ID: u16>(
    mpi: &mut ThreadState,
    frame: Frame,
    statuses: Option<usize>,
    writer: &mut Writer,
    call: &mut Call,
) {
    let action = const { Function(ID).action() };
    if action == Action::Init {
        communicators::describe_world(writer, mpi.library);
    }
    let Some(library) = mpi.library else { return };
    let abi = &library.abi;
    if const { bytes::needs_communicator(Function(ID)) } {
        call.bytes = bytes::of::<ID>(library, &mut mpi.sizes, frame, call).unwrap_or(NO_BYTES);
    }
    // SAFETY: the call succeeded, so it has written the handles that it makes.
    let made = |pointer: Option<usize>| pointer.map(|at| unsafe { abi.handle_at(at, 0) });
    call.request = made(argument!(frame, "new_request")).unwrap_or(0);
    match action {
        Action::Create(_, members) => {
            // SAFETY: as above.
            let file = argument!(frame, "new_file").map(|at| unsafe { (at as *const u64).read() });
            let handle = made(argument!(frame, "new_comm")).or(file).unwrap_or(abi.comm_null);
            communicators::describe(writer, library, handle, call.comm, members, call.end);
        }
        Action::Finalize => library.active.store(false, Relaxed),
        _ => mpi.requests.describe::<ID>(abi, frame, statuses, writer, call),
    }
}
