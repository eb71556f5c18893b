//! Counts posts and completions. These calls are inlined into programs as calls through function pointers, so the
//! pointers are replaced. Each distinct pointer gets a trampoline of its own, which then needs no lookup.

use super::log::{self, Entry};
use super::{field, invoke, multicast, verbs};
use crate::keeping_errno;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};
use tracecap_wire::rdma::*;
use tracecap_wire::transport::{DeviceCounters, What};

const POLL: usize = 0;
const POST_SEND: usize = 1;
const POST_RECEIVE: usize = 2;
const POST_SHARED_RECEIVE: usize = 3;
/// One of `ibv_wr_send` and its like.
const REQUEST: usize = 4;
const SET_UD_ADDRESS: usize = 5;
const POLL_EXTENDED: usize = 6;
const CREATE_QP: usize = 7;
const CREATE_CQ: usize = 8;

/// How many different pointers of one kind can be replaced. Any more go uncounted.
const SLOTS: usize = 48;
const IBV_WC_WR_FLUSH_ERR: u32 = 5;

/// Each holds an original function, with its device's index in the top byte.
static ORIGINALS: [[AtomicUsize; SLOTS]; 9] = [const { [const { AtomicUsize::new(0) }; _] }; _];
const DEVICE_SHIFT: u32 = 56;

type Trampoline = extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;

macro_rules! trampolines {
    ($($slot:literal)*) => {
        const fn trampolines<const KIND: usize>() -> [Trampoline; SLOTS] {
            [$(trampoline::<KIND, $slot>),*]
        }
    };
}
trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47);

extern "C-unwind" fn trampoline<const KIND: usize, const SLOT: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    let original = ORIGINALS[KIND][SLOT].load(Relaxed);
    let (real, device) = (original & ((1 << DEVICE_SHIFT) - 1), original >> DEVICE_SHIFT);
    if KIND == POLL {
        let found = invoke(real, [a, b, c, 0, 0, 0]);
        if found as i32 > 0 {
            completed(device, c, found as u32 as usize);
        }
        return found;
    }
    other::<KIND>(real, device, [a, b, c, d, e, f])
}

#[inline(always)]
fn count(device: usize, counter: fn(&DeviceCounters) -> &AtomicU64, number: usize) {
    if let Some(counters) = log::counters(device) {
        counter(counters).fetch_add(number as u64, Relaxed);
    }
}

#[inline(never)]
fn completed(device: usize, completions: usize, found: usize) {
    count(device, |counters| &counters.completions, found);
    for completion in (0..found).map(|index| completions + index * COMPLETION_BYTES) {
        // SAFETY: the poll has written so many completions.
        unsafe {
            match field(completion, COMPLETION_STATUS) {
                0 => multicast::on_completion(completion),
                status => failed(
                    status,
                    field(completion, COMPLETION_QP),
                    field(completion, COMPLETION_VENDOR_ERROR),
                ),
            }
        }
    }
}

/// Each queue pair that is torn down flushes its receives, which says nothing.
#[cold]
fn failed(status: u32, qp: u32, vendor_error: u32) {
    if let Some(entry) = (status != IBV_WC_WR_FLUSH_ERR).then(|| Entry::at(0)).flatten() {
        entry.about(qp as usize, vendor_error.into(), status.into()).write(What::CompletionFailed);
    }
}

/// The requests of a list that were posted: those before the one that the call has named as bad.
///
/// # Safety
/// The arguments are those of a post that has just returned `result`.
#[inline(always)]
unsafe fn posted(first: usize, next: usize, result: usize, bad: usize) -> impl Iterator<Item = usize> {
    // Some programs pass no place for the bad request.
    let end = if result as i32 == 0 {
        0
    } else if bad == 0 {
        first
    } else {
        // SAFETY: the caller's promise.
        unsafe { field(bad, 0) }
    };
    let alive = move |request: usize| (request != end && request != 0).then_some(request);
    // SAFETY: as above.
    std::iter::successors(alive(first), move |&request| alive(unsafe { field(request, next) }))
}

#[inline(never)]
fn other<const KIND: usize>(real: usize, device: usize, arguments: [usize; 6]) -> usize {
    let [object, second, third, ..] = arguments;
    let entry = (KIND == CREATE_QP).then(|| Entry::at(0)).flatten();
    // Once posted, a request may be reused by the thread that sees it complete, so lists are read before.
    // SAFETY: the real function is about to read the same list.
    let listed = unsafe {
        match KIND {
            POST_SEND => {
                posted(second, SEND_NEXT, 0, 0).inspect(|&send| multicast::on_send(object, send)).count()
            }
            POST_RECEIVE => posted(second, RECEIVE_NEXT, 0, 0)
                .inspect(|&receive| multicast::on_receive(object, receive))
                .count(),
            POST_SHARED_RECEIVE => posted(second, RECEIVE_NEXT, 0, 0).count(),
            _ => 0,
        }
    };
    let result = invoke(real, arguments);
    // SAFETY: the real function has just used the same arguments, and a failed post leaves the list alone.
    unsafe {
        let accepted = |next| {
            if result as i32 == 0 { listed } else { posted(second, next, result, third).take(listed).count() }
        };
        match KIND {
            POST_SEND => count(device, |counters| &counters.sends, accepted(SEND_NEXT)),
            POST_RECEIVE | POST_SHARED_RECEIVE => {
                count(device, |counters| &counters.receives, accepted(RECEIVE_NEXT))
            }
            REQUEST => count(device, |counters| &counters.sends, 1),
            SET_UD_ADDRESS => multicast::on_datagram(object, second, third as u32),
            POLL_EXTENDED if result as i32 == 0 => {
                count(device, |counters| &counters.completions, 1);
                if let status @ 1.. = field(object, CQ_STATUS) {
                    failed(status, 0, 0);
                }
            }
            CREATE_QP => {
                let errno = *libc::__errno_location();
                entry
                    .into_iter()
                    .for_each(|entry| keeping_errno(|| verbs::created(entry, result, errno, object)));
            }
            CREATE_CQ if result != 0 => [CQ_START_POLL, CQ_NEXT_POLL]
                .into_iter()
                .for_each(|at| hook::<POLL_EXTENDED>(result + at, device)),
            _ => {}
        }
    }
    result
}

/// Replaces the function pointer at `place`, unless it is null or ours.
///
/// # Safety
/// `place` is a function pointer of that kind, in a live structure.
unsafe fn hook<const KIND: usize>(place: usize, device: usize) {
    // SAFETY: the caller's promise.
    let place = unsafe { AtomicUsize::from_ptr(place as _) };
    let (original, ours) = (place.load(Relaxed), const { &trampolines::<KIND>() });
    if original == 0 || original >> DEVICE_SHIFT != 0 || ours.iter().any(|&ours| ours as usize == original) {
        return;
    }
    let wanted = original | device << DEVICE_SHIFT;
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, wanted, AcqRel, Acquire).err().is_none_or(|found| found == wanted)
    };
    if let Some(slot) = ORIGINALS[KIND].iter().position(claim) {
        place.store(ours[slot] as usize, Release);
    }
}

/// The index of a context's device, if it is counted already.
pub fn device_of(context: usize) -> Option<usize> {
    // SAFETY: callers have an open context.
    let poll = unsafe { field::<usize>(context, CONTEXT_POLL_CQ) };
    let slot = const { &trampolines::<POLL>() }.iter().position(|&ours| ours as usize == poll)?;
    Some(ORIGINALS[POLL][slot].load(Relaxed) >> DEVICE_SHIFT)
}

pub fn hook_context(context: usize, device: usize) {
    // SAFETY: the context is open. One that says so is the end of an extension, whose size it checks as verbs.h does.
    unsafe {
        hook::<POST_SEND>(context + CONTEXT_POST_SEND, device);
        hook::<POST_RECEIVE>(context + CONTEXT_POST_RECV, device);
        hook::<POST_SHARED_RECEIVE>(context + CONTEXT_POST_SRQ_RECV, device);
        hook::<POLL>(context + CONTEXT_POLL_CQ, device);
        let extension = context - EXTENSION_CONTEXT;
        let whole = EXTENSION_CONTEXT + CONTEXT_ABI + size_of::<usize>();
        if field::<usize>(context, CONTEXT_ABI) == usize::MAX
            && field::<usize>(extension, EXTENSION_SIZE) >= whole - EXTENSION_CREATE_CQ
        {
            hook::<CREATE_QP>(extension + EXTENSION_CREATE_QP, device);
            hook::<CREATE_CQ>(extension + EXTENSION_CREATE_CQ, device);
        }
    }
}

pub fn hook_extended_qp(qp: usize, device: usize) {
    // SAFETY: `ibv_qp_to_qp_ex` has just returned the queue pair.
    unsafe {
        (QP_FIRST_REQUEST..=QP_LAST_REQUEST)
            .step_by(size_of::<usize>())
            .for_each(|at| hook::<REQUEST>(qp + at, device));
        hook::<SET_UD_ADDRESS>(qp + QP_SET_UD_ADDRESS, device);
    }
}
