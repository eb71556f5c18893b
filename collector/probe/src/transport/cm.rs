//! librdmacm, in its event-driven and its synchronous style.
//!
//! Whether the library's calls to itself pass through here depends on how it was linked. So each wrapper says all
//! that it knows, and the agent ignores what it hears twice.

use super::log::Entry;
use super::{Call, export, field, ip_address, verbs};
use std::net::Ipv6Addr;
use tracecap_wire::rdma::*;
use tracecap_wire::transport::{What, address};

export! { "librdmacm.so.1";
    rdma_resolve_addr => |call| around(call, What::CmResolvingAddress, call.word(2), 0),
    rdma_resolve_route => |call| around(call, What::CmResolvingRoute, 0, 0),
    rdma_connect => |call| around(call, What::CmConnecting, 0, 0),
    rdma_accept => |call| around(call, What::CmAccepting, 0, 0),
    rdma_reject => |call| before(call, What::CmRejected, 0),
    rdma_reject_ece => |call| before(call, What::CmRejected, 0),
    rdma_disconnect => |call| before(call, What::CmDisconnected, 0),
    rdma_destroy_id => |call| before(call, What::CmDestroyed, 0),
    rdma_destroy_ep => |call| before(call, What::CmDestroyed, 0),
    rdma_establish => |call| around(call, What::CmEstablished, 0, 0),
    rdma_join_multicast => |call| around(call, What::CmJoining, call.word(1), call.word(2)),
    rdma_join_multicast_ex => on_join_ex,
    rdma_leave_multicast => |call| before(call, What::CmLeft, call.word(1)),
    rdma_listen => on_listen,
    rdma_get_cm_event => |call| on_event(call, |event| event),
    // SAFETY: a new id holds the event that made it.
    rdma_get_request => |call| on_event(call, |id| unsafe { field(id, ID_EVENT) }),
    rdma_create_ep => on_create_ep,
}

const RAI_PASSIVE: i32 = 1;

/// Describes a live id. `remote`, unless null, stands in for its peer.
fn describe(mut entry: Entry, id: usize, remote: usize) -> Entry {
    // SAFETY: the library has just returned, or is about to use, the id and the address.
    unsafe {
        entry.record.local = ip_address(id + ID_LOCAL).unwrap_or_default();
        entry.record.remote = ip_address(remote).or_else(|| ip_address(id + ID_REMOTE)).unwrap_or_default();
    }
    entry.record.object = id as u64;
    entry
}

fn write(entry: Entry, what: What, id: usize) {
    // SAFETY: as above. An id has a context once it is bound to a device.
    entry.write_with(what, unsafe { verbs::device_name(field(id, ID_CONTEXT)) });
}

/// For calls after which the id may be gone.
fn before(call: Call, what: What, remote: usize) -> usize {
    if let Some(entry) = Entry::begin(call).filter(|_| call.word(0) != 0) {
        describe(entry, call.word(0), remote).write(what);
    }
    call.forward()
}

fn around(call: Call, what: What, remote: usize, context: usize) -> usize {
    let id = call.word(0);
    let Some(entry) = Entry::begin(call).filter(|_| id != 0) else { return call.forward() };
    let entry = describe(entry.about(id, context as u64, 0), id, remote);
    write(entry, what, id);
    // Only a synchronous id has an event. Another thread may destroy any other as soon as the call is under way.
    let is_synchronous = is_synchronous(id);
    call.then(|result, errno| {
        if is_synchronous {
            // SAFETY: the id is this thread's until the call has returned.
            write_event(entry, unsafe { field(id, ID_EVENT) });
        }
        if result as i32 != 0 {
            entry.about(id, context as u64, what as u64).error(errno).write(What::CmFailed);
        }
    })
}

/// A synchronous id holds its last event, except before its first. The library then fetches events itself.
fn is_synchronous(id: usize) -> bool {
    // SAFETY: the caller is about to pass the id to the library.
    unsafe { field::<usize>(id, ID_EVENT) != 0 }
}

fn on_join_ex(call: Call) -> usize {
    // SAFETY: the library is about to read the same attributes.
    let group = if call.word(1) == 0 { 0 } else { unsafe { field(call.word(1), JOIN_ADDRESS) } };
    around(call, What::CmJoining, group, call.word(2))
}

fn on_listen(call: Call) -> usize {
    let Some(entry) = Entry::begin(call).filter(|_| call.word(0) != 0) else { return call.forward() };
    call.then(|result, errno| {
        let entry =
            entry.about(0, 0, (call.word(1) as u32).into()).error(if result as i32 == 0 { 0 } else { errno });
        write(describe(entry, call.word(0), 0), What::CmListening, call.word(0));
    })
}

/// `event_of` leads from what the call returns in its second argument to the event. A poll that finds none is free.
fn on_event(call: Call, event_of: fn(usize) -> usize) -> usize {
    call.then(|result, _| {
        if let Some(entry) = (result as i32 == 0).then(|| Entry::begin(call)).flatten() {
            // SAFETY: the call succeeded, so it has written its result.
            write_event(entry, event_of(unsafe { field(call.word(1), 0) }));
        }
    })
}

fn write_event(entry: Entry, event: usize) {
    if event == 0 {
        return;
    }
    // SAFETY: an event and its id live until the event is acknowledged.
    unsafe {
        let (id, kind) = (field(event, EVENT_ID), field::<u32>(event, EVENT_TYPE));
        let mut entry = describe(entry.about(id, 0, kind.into()).error(field(event, EVENT_STATUS)), id, 0);
        if CM_EVENTS.get(kind as usize).is_some_and(|name| name.starts_with("MULTICAST")) {
            entry.record.other = field(event, EVENT_JOIN_CONTEXT);
            entry.record.remote =
                address(Ipv6Addr::from(field::<[u8; 16]>(event, EVENT_GROUP + PATH_GID)), 0);
        }
        write(entry, What::CmEvent, id);
    }
}

/// Resolves the address and the route in one call.
fn on_create_ep(call: Call) -> usize {
    let info = call.word(1);
    // SAFETY: the library is about to read the same structure.
    let is_active = info != 0 && unsafe { field::<i32>(info, INFO_FLAGS) } & RAI_PASSIVE == 0;
    let Some(entry) = Entry::begin(call).filter(|_| is_active) else { return call.forward() };
    call.then(|result, _| {
        if result as i32 == 0 {
            // SAFETY: the call succeeded, so it has written the id.
            let (id, remote) = unsafe { (field(call.word(0), 0), field(info, INFO_REMOTE)) };
            write(describe(entry, id, remote), What::CmResolvingAddress, id);
            // SAFETY: as above.
            write_event(entry, unsafe { field(id, ID_EVENT) });
        }
    })
}
