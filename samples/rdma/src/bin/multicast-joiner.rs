//! `multicast-joiner [LOCAL_ADDRESS [COUNT [shared]]]` joins COUNT groups with one queue pair. It sends to every other group
//! and waits for that datagram to come back, so the rest stay silent. With `shared`, it attaches COUNT queue pairs to
//! one group instead.

use ibverbs_sys::*;
use rdma_samples::argument;
use std::io::{Error, Result};
use std::mem::zeroed;
use std::net::Ipv4Addr;
use std::ptr::null_mut;

/// The starts of librdmacm's structures, which the `ibverbs` bindings lack.
#[repr(C)]
struct Id {
    verbs: *mut ibv_context,
    channel_and_context: [usize; 2],
    qp: *mut ibv_qp,
}

#[repr(C)]
struct JoinEvent {
    ids: [usize; 2],
    kind: u32,
    status: i32,
    private_data: [usize; 2],
    path: ibv_ah_attr,
    qp_num: u32,
    qkey: u32,
}

#[link(name = "rdmacm")]
unsafe extern "C" {
    fn rdma_create_event_channel() -> usize;
    fn rdma_create_id(channel: usize, id: &mut *mut Id, context: usize, port_space: u32) -> i32;
    fn rdma_bind_addr(id: *mut Id, address: &libc::sockaddr_in) -> i32;
    fn rdma_create_qp(id: *mut Id, domain: *mut ibv_pd, attributes: &mut ibv_qp_init_attr) -> i32;
    fn rdma_join_multicast(id: *mut Id, group: &libc::sockaddr_in, context: usize) -> i32;
    fn rdma_get_cm_event(channel: usize, event: &mut *mut JoinEvent) -> i32;
    fn rdma_ack_cm_event(event: *mut JoinEvent) -> i32;
}

const RDMA_PS_UDP: u32 = 0x111;

fn check(what: &str, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::other(format!("{what}: {}", Error::last_os_error()))) }
}

fn socket_address(ip: Ipv4Addr) -> libc::sockaddr_in {
    let sin_addr = libc::in_addr { s_addr: ip.to_bits().to_be() };
    libc::sockaddr_in { sin_family: libc::AF_INET as _, sin_port: 0, sin_addr, sin_zero: [0; 8] }
}

fn main() -> Result<()> {
    let (local, count) = (argument(1, Ipv4Addr::new(10, 77, 0, 1))?, argument(2, 20)?);
    let mut buffer = [0u8; 256];
    // SAFETY: the libraries' own calls in their documented order, on objects that live until the process ends.
    unsafe {
        let (channel, mut id) = (rdma_create_event_channel(), null_mut());
        check("open rdma_cm", (channel == 0).into())?;
        check("create an id", rdma_create_id(channel, &mut id, 0, RDMA_PS_UDP))?;
        check("bind", rdma_bind_addr(id, &socket_address(local)))?;
        let (context, operations) = ((*id).verbs, &(*(*id).verbs).ops);
        let (domain, queue) = (ibv_alloc_pd(context), ibv_create_cq(context, 16, null_mut(), null_mut(), 0));
        let cap = ibv_qp_cap {
            max_send_wr: 4,
            max_recv_wr: 4,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        };
        let mut attributes = ibv_qp_init_attr {
            send_cq: queue,
            recv_cq: queue,
            cap,
            qp_type: ibv_qp_type::IBV_QPT_UD,
            sq_sig_all: 1,
            ..zeroed()
        };
        check("create a queue pair", rdma_create_qp(id, domain, &mut attributes))?;
        let region = ibv_reg_mr(domain, buffer.as_mut_ptr().cast(), buffer.len(), 1);
        check("register", region.is_null().into())?;
        let part = |start: usize, length| ibv_sge {
            addr: (*region).addr as u64 + start as u64,
            length,
            lkey: (*region).lkey,
        };

        for group in 0..count {
            let mut event = null_mut();
            check(
                "join",
                rdma_join_multicast(id, &socket_address(Ipv4Addr::from_bits(0xef01_0101 + group)), 0),
            )?;
            check("read the event", rdma_get_cm_event(channel, &mut event))?;
            check("join", (*event).status)?;
            if std::env::args().nth(3).is_some() {
                for _ in 1..count {
                    let qp = ibv_create_qp(domain, &mut attributes);
                    check(
                        "attach",
                        if qp.is_null() { -1 } else { ibv_attach_mcast(qp, &(*event).path.grh.dgid, 0) },
                    )?;
                }
                return Ok(());
            }
            if group % 2 == 0 {
                let (mut into, mut from) = (part(0, 128), part(128, 8));
                let mut receive = ibv_recv_wr { sg_list: &mut into, num_sge: 1, ..zeroed() };
                let mut send = ibv_send_wr {
                    sg_list: &mut from,
                    num_sge: 1,
                    opcode: ibv_wr_opcode::IBV_WR_SEND,
                    ..zeroed()
                };
                send.wr.ud.ah = ibv_create_ah(domain, &mut (*event).path);
                (send.wr.ud.remote_qpn, send.wr.ud.remote_qkey) = ((*event).qp_num, (*event).qkey);
                check(
                    "post",
                    operations.post_recv.map_or(-1, |post| post((*id).qp, &mut receive, &mut null_mut())),
                )?;
                check(
                    "post",
                    operations.post_send.map_or(-1, |post| post((*id).qp, &mut send, &mut null_mut())),
                )?;
                let mut completed = 0;
                while completed < 2 {
                    completed += operations.poll_cq.map_or(2, |poll| poll(queue, 1, &mut ibv_wc::default()));
                }
            }
            rdma_ack_cm_event(event);
        }
    }
    println!("joined={count} heard={}", count.div_ceil(2));
    Ok(())
}
