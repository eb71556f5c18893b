//! libibverbs' control path: devices, registrations and queue pairs.

use super::log::Entry;
use super::{Call, data_path, export, field, invoke, multicast};
use crate::loader::next_definition;
use std::cell::Cell;
use std::ffi::CStr;
use std::net::Ipv6Addr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tracecap_wire::rdma::*;
use tracecap_wire::transport::{Address, DEVICES, What, address};

export! { "libibverbs.so.1";
    ibv_open_device => |call| call.then(|context, _| _ = adopt(context, call.frame.return_address())),
    ibv_reg_mr => |call| on_register(call, call.word(0), call.word(1), call.word(2)),
    ibv_reg_mr_iova => |call| on_register(call, call.word(0), call.word(1), call.word(2)),
    ibv_reg_mr_iova2 => |call| on_register(call, call.word(0), call.word(1), call.word(2)),
    ibv_reg_dmabuf_mr => |call| on_register(call, call.word(0), call.word(3), call.word(2)),
    ibv_rereg_mr => on_reregister,
    ibv_dereg_mr => |call| on_release(call, What::Deregistered),
    ibv_create_qp => on_create_qp,
    ibv_modify_qp => on_modify_qp,
    ibv_destroy_qp => |call| on_release(call, What::QueuePairDestroyed),
    ibv_qp_to_qp_ex => |call| call.then(|qp, _| on_extended_qp(qp, call.frame.return_address())),
    ibv_get_async_event => on_async_event,
    ibv_create_ah => multicast::on_create_handle,
    ibv_attach_mcast => multicast::on_attach,
    ibv_detach_mcast => multicast::on_detach,
}

const IBV_QP_STATE: usize = 1;
const IBV_QP_AV: usize = 1 << 7;
const IBV_QP_DEST_QPN: usize = 1 << 20;
const IBV_REREG_MR_CHANGE_TRANSLATION: usize = 1;

thread_local! {
    /// The ways to register memory call each other.
    static REGISTERING: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
/// `context` is null or open.
pub unsafe fn device_name<'a>(context: usize) -> &'a [u8] {
    // SAFETY: a context points to its device, which has its name in an array.
    unsafe {
        if context == 0 {
            &[]
        } else {
            CStr::from_ptr((field::<usize>(context, CONTEXT_DEVICE) + DEVICE_NAME) as _).to_bytes()
        }
    }
}

/// Asks the library one of its `ibv_query_` questions. The buffer is larger than any answer.
fn query(name: &CStr, leading: &[usize]) -> Option<[u64; 64]> {
    let (mut answer, mut arguments) = ([0u64; 64], [0; 6]);
    arguments[..leading.len()].copy_from_slice(leading);
    arguments[leading.len()] = answer.as_mut_ptr() as usize;
    (invoke(next_definition(name)?, arguments) as i32 == 0).then_some(answer)
}

/// Starts to count a context's data path, and returns the index of its device. Vendors' libraries open contexts
/// in their own ways, so this is also done wherever one turns up.
pub fn adopt(context: usize, caller: usize) -> Option<usize> {
    static KNOWN: [AtomicUsize; DEVICES] = [const { AtomicUsize::new(0) }; _];
    if let Some(device) = (context != 0).then(|| data_path::device_of(context))? {
        return Some(device);
    }
    let entry = Entry::at(caller)?;
    // SAFETY: the library has just returned or accepted the context.
    let name = unsafe { device_name(context) };
    let key = name.iter().fold(1usize, |key, &byte| key.wrapping_mul(257).wrapping_add(byte.into()));
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, key, Relaxed, Relaxed).err().is_none_or(|found| found == key)
    };
    let device = KNOWN.iter().position(claim)?;
    data_path::hook_context(context, device);

    let limits = query(c"ibv_query_device", &[context]).map(|attributes| {
        let at = attributes.as_ptr() as usize;
        let names = [
            ("max_qp", LIMIT_QP),
            ("max_cq", LIMIT_CQ),
            ("max_mr", LIMIT_MR),
            ("max_mcast_grp", LIMIT_GROUPS),
            ("max_mcast_qp_attach", LIMIT_GROUP_QP),
        ];
        // SAFETY: the offsets are inside the answer.
        let (counts, size) = unsafe {
            (
                names.map(|(name, offset)| format!("{name}={} ", field::<i32>(at, offset))),
                field::<u64>(at, LIMIT_MR_SIZE),
            )
        };
        format!("{}max_mr_size={size}", counts.concat())
    });
    entry
        .about(device, 0, 0)
        .write_with(What::DeviceOpened, &[name, limits.unwrap_or_default().as_bytes()].join(&0));
    Some(device)
}

fn on_register(call: Call, pd: usize, at: usize, bytes: usize) -> usize {
    let Some(entry) = Entry::begin(call).filter(|_| pd != 0 && !REGISTERING.replace(true)) else {
        return call.forward();
    };
    call.then(|region, errno| {
        REGISTERING.set(false);
        registered(
            entry.about(region, at as u64, bytes as u64).error(if region == 0 { errno } else { 0 }),
            pd,
        );
    })
}

fn registered(entry: Entry, pd: usize) {
    // SAFETY: the library has just used the protection domain.
    let context = unsafe { field(pd, PD_CONTEXT) };
    // SAFETY: its context is open.
    entry.write_with(What::Registered, unsafe { device_name(context) });
    adopt(context, entry.record.caller as usize);
}

fn on_reregister(call: Call) -> usize {
    let (region, moves) = (call.word(0), call.word(1) & IBV_REREG_MR_CHANGE_TRANSLATION != 0);
    let Some(entry) = Entry::begin(call).filter(|_| moves) else { return call.forward() };
    call.then(|result, _| {
        if result as i32 == 0 {
            entry.about(region, 0, 0).write(What::Deregistered);
            // SAFETY: the region is alive.
            registered(entry.about(region, call.word(3) as u64, call.word(4) as u64), unsafe {
                field(region, MR_PD)
            });
        }
    })
}

fn on_release(call: Call, what: What) -> usize {
    let Some(entry) = Entry::begin(call) else { return call.forward() };
    call.then(|result, _| entry.about(call.word(0), 0, 0).error(result as i32).write(what))
}

fn on_create_qp(call: Call) -> usize {
    let Some(entry) = Entry::begin(call).filter(|_| call.word(0) != 0) else { return call.forward() };
    // SAFETY: the library has just used the protection domain.
    call.then(|qp, errno| created(entry, qp, errno, unsafe { field(call.word(0), PD_CONTEXT) }))
}

pub fn created(entry: Entry, qp: usize, errno: i32, context: usize) {
    // SAFETY: the queue pair is new, and its context open.
    unsafe {
        let describe =
            || entry.about(qp, field::<u32>(qp, QP_TYPE).into(), field::<u32>(qp, QP_NUMBER).into());
        if qp == 0 { entry.error(errno) } else { describe() }
            .write_with(What::QueuePairCreated, device_name(context));
    }
    adopt(context, entry.record.caller as usize);
}

fn on_extended_qp(qp: usize, caller: usize) {
    // SAFETY: the library has just returned the queue pair.
    if let Some(device) = (qp != 0).then(|| adopt(unsafe { field(qp, QP_CONTEXT) }, caller)).flatten() {
        data_path::hook_extended_qp(qp, device);
    }
}

fn on_modify_qp(call: Call) -> usize {
    let (qp, attributes, mask) = (call.word(0), call.word(1), call.word(2));
    let Some(entry) = Entry::begin(call).filter(|_| mask & IBV_QP_STATE != 0) else { return call.forward() };
    // SAFETY: the library has just read the queue pair, and the attributes that the mask names.
    call.then(|result, _| unsafe {
        let peer = if mask & IBV_QP_DEST_QPN != 0 { field::<u32>(attributes, QP_ATTR_PEER) } else { 0 };
        let mut entry =
            entry.about(qp, peer.into(), field::<u32>(attributes, QP_ATTR_STATE).into()).error(result as i32);
        if mask & IBV_QP_AV != 0 {
            (entry.record.local, entry.record.remote) =
                path_ends(field(qp, QP_CONTEXT), attributes + QP_ATTR_PATH);
        }
        entry.write(What::QueuePairModified);
    })
}

/// Both ends of a path, by GID or else by LID.
///
/// # Safety
/// `path` points to an `ibv_ah_attr`.
unsafe fn path_ends(context: usize, path: usize) -> (Address, Address) {
    let gid = |bytes: [u8; 16]| address(Ipv6Addr::from(bytes), 0);
    let lid = |lid| address(Ipv6Addr::UNSPECIFIED, lid);
    // SAFETY: the caller's promise; the other offsets are inside the answers.
    unsafe {
        let port = field::<u8>(path, PATH_PORT).into();
        if field::<u8>(path, PATH_IS_GLOBAL) != 0 {
            let own = query(c"ibv_query_gid", &[context, port, field::<u8>(path, PATH_OWN_GID_INDEX).into()]);
            (
                own.map(|own| gid(field(own.as_ptr() as usize, 0))).unwrap_or_default(),
                gid(field(path, PATH_GID)),
            )
        } else {
            let own = query(c"ibv_query_port", &[context, port]);
            (
                own.map(|own| lid(field(own.as_ptr() as usize, PORT_LID))).unwrap_or_default(),
                lid(field(path, PATH_LID)),
            )
        }
    }
}

fn on_async_event(call: Call) -> usize {
    call.then(|result, _| {
        if let Some(entry) = (result as i32 == 0).then(|| Entry::begin(call)).flatten() {
            // SAFETY: the call succeeded, so it has written the event.
            let (kind, name) = unsafe { (field::<u32>(call.word(1), ASYNC_TYPE), device_name(call.word(0))) };
            entry.about(0, 0, kind.into()).write_with(What::AsyncEvent, name);
        }
    })
}
