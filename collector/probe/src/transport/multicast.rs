//! Attaches, and the first datagram that each multicast group sends and receives.

use super::log::Entry;
use super::{Call, field, peek};
use crate::keeping_errno;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use tracecap_wire::rdma::*;
use tracecap_wire::transport::{Address, What, address, group_key};

const IBV_QPT_UD: u32 = 4;
const IBV_WC_RECV: u32 = 1 << 7;
const IBV_WC_GRH: u32 = 1;
const MULTICAST_QP: u32 = 0xff_ffff;
/// A datagram's buffer starts with its routing header.
const HEADER_BYTES: usize = 40;

struct Groups {
    /// Address handles that nothing has been sent to yet.
    unused: BTreeMap<usize, Address>,
    /// By queue pair's number and group: all that are attached, and with the queue pair, those still silent.
    attached: BTreeSet<(u32, u32)>,
    silent: BTreeMap<(u32, u32), (usize, Address)>,
}

static GROUPS: Mutex<Groups> =
    Mutex::new(Groups { unused: BTreeMap::new(), attached: BTreeSet::new(), silent: BTreeMap::new() });
/// These keep the data path off the lock once every group has been heard from.
static ANY_UNUSED: AtomicBool = AtomicBool::new(false);
static ANY_SILENT: AtomicBool = AtomicBool::new(false);

/// The buffers of recent datagram receives, each under a hash of its queue pair and request id.
static BUFFERS: [(AtomicU64, AtomicUsize); 1 << 14] = [const { (AtomicU64::new(0), AtomicUsize::new(0)) }; _];

fn buffer_slot(qp: u32, id: u64) -> (u64, &'static (AtomicU64, AtomicUsize)) {
    let key = (id ^ u64::from(qp).rotate_right(24)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (key, &BUFFERS[(key >> 50) as usize])
}

fn with_groups<T>(change: impl FnOnce(&mut Groups) -> Option<T>) -> Option<T> {
    keeping_errno(|| {
        let mut groups = GROUPS.lock().ok()?;
        let result = change(&mut groups);
        ANY_UNUSED.store(!groups.unused.is_empty(), Relaxed);
        ANY_SILENT.store(!groups.silent.is_empty(), Relaxed);
        result
    })
}

fn write(entry: Option<Entry>, what: What, qp: usize, group: Address) {
    if let Some(mut entry) = entry {
        entry.record.remote = group;
        entry.about(qp, 0, 0).write(what);
    }
}

pub fn on_create_handle(call: Call) -> usize {
    call.then(|handle, _| {
        // SAFETY: the library has just read the same attributes.
        let gid = (handle != 0).then(|| Ipv6Addr::from(unsafe { field::<[u8; 16]>(call.word(1), PATH_GID) }));
        if let Some(gid) = gid.filter(|gid| gid.to_canonical().is_multicast()) {
            with_groups(|groups| groups.unused.insert(handle, address(gid, 0)));
        }
    })
}

/// The queue pair, the group, and their key, of an attach or detach that has returned.
fn membership(call: Call) -> (usize, Address, (u32, u32)) {
    // SAFETY: the library has just read both arguments.
    let (number, gid) = unsafe { (field(call.word(0), QP_NUMBER), field::<[u8; 16]>(call.word(1), 0)) };
    let group = address(gid.into(), 0);
    (call.word(0), group, (number, group_key(group)))
}

pub fn on_attach(call: Call) -> usize {
    let entry = Entry::begin(call);
    call.then(|result, _| {
        let (qp, group, key) = membership(call);
        if result as i32 == 0 {
            with_groups(|groups| groups.attached.insert(key).then(|| groups.silent.insert(key, (qp, group))));
        }
        write(entry.map(|entry| entry.error(result as i32)), What::Attached, qp, group);
    })
}

pub fn on_detach(call: Call) -> usize {
    let entry = Entry::begin(call);
    call.then(|result, _| {
        let (qp, group, key) = membership(call);
        if result as i32 == 0 {
            with_groups(|groups| groups.attached.remove(&key).then(|| groups.silent.remove(&key)));
            write(entry, What::Detached, qp, group);
        }
    })
}

/// # Safety
/// `send` is being posted to `qp`.
#[inline(always)]
pub unsafe fn on_send(qp: usize, send: usize) {
    // SAFETY: the caller's promise; a datagram's request has these fields.
    unsafe {
        if ANY_UNUSED.load(Relaxed) && field::<u32>(qp, QP_TYPE) == IBV_QPT_UD {
            on_datagram(qp, field(send, SEND_UD_HANDLE), field(send, SEND_UD_PEER));
        }
    }
}

pub fn on_datagram(qp: usize, handle: usize, peer: u32) {
    if peer == MULTICAST_QP
        && ANY_UNUSED.load(Relaxed)
        && let Some(group) = with_groups(|groups| groups.unused.remove(&handle))
    {
        write(Entry::at(0), What::FirstSent, qp, group);
    }
}

/// Programs post their receives before they join, so every datagram receive is noted.
///
/// # Safety
/// `receive` is being posted to `qp`.
#[inline(always)]
pub unsafe fn on_receive(qp: usize, receive: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if field::<u32>(qp, QP_TYPE) == IBV_QPT_UD && field::<i32>(receive, RECEIVE_BUFFER_COUNT) > 0 {
            let (key, slot) = buffer_slot(field(qp, QP_NUMBER), field(receive, RECEIVE_ID));
            slot.0.store(key, Relaxed);
            slot.1.store(field(field(receive, RECEIVE_BUFFERS), BUFFER_ADDRESS), Relaxed);
        }
    }
}

/// # Safety
/// `completion` is a successful one.
#[inline(always)]
pub unsafe fn on_completion(completion: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if ANY_SILENT.load(Relaxed)
            && field::<u32>(completion, COMPLETION_OPCODE) & IBV_WC_RECV != 0
            && field::<u32>(completion, COMPLETION_FLAGS) & IBV_WC_GRH != 0
        {
            received(field(completion, COMPLETION_QP), field(completion, COMPLETION_ID));
        }
    }
}

#[cold]
fn received(qp: u32, id: u64) {
    let own = (qp, 0)..=(qp, u32::MAX);
    let heard = with_groups(|groups| {
        groups.silent.range(own.clone()).next()?;
        let (key, slot) = buffer_slot(qp, id);
        let header = (slot.0.load(Relaxed) == key)
            .then(|| peek::<HEADER_BYTES>(slot.1.load(Relaxed), HEADER_BYTES))
            .flatten();
        // The destination ends the header, in IPv4's form too.
        let named = header
            .and_then(|header| header.last_chunk::<16>().map(|&gid| (qp, group_key(address(gid.into(), 0)))));
        let mut attached = groups.attached.range(own).copied();
        let only = attached.next().filter(|_| attached.next().is_none());
        groups.silent.remove(&named.or(only)?)
    });
    if let Some((qp, group)) = heard {
        write(Entry::at(0), What::FirstReceived, qp, group);
    }
}
