//! The probe's offsets against the `ibverbs` bindings. Those that the bindings lack or hide are checked against the
//! C headers, with the other end-to-end tests.

use ibverbs_sys::*;
use std::mem::offset_of;
use tracecap_wire::rdma::{COMPLETION_BYTES, OFFSETS};

macro_rules! offsets {
    ($($structure:ident: $($($path:ident).+),+;)*) => {
        [$($((stringify!($structure), stringify!($($path).+), offset_of!($structure, $($path).+)),)+)*]
    };
}

#[test]
fn offsets_agree_with_the_bindings() {
    let bound = offsets! {
        ibv_context: device, ops.poll_cq, ops.post_srq_recv, ops.post_send, ops.post_recv, abi_compat;
        ibv_device: name;
        ibv_device_attr: max_mr_size, max_qp, max_cq, max_mr, max_mcast_grp, max_mcast_qp_attach;
        ibv_port_attr: lid;
        ibv_pd: context;
        ibv_mr: pd;
        ibv_qp: context, qp_num, qp_type;
        ibv_qp_ex: wr_atomic_cmp_swp, wr_send_tso, wr_set_ud_addr;
        ibv_qp_attr: qp_state, dest_qp_num, ah_attr;
        ibv_ah_attr: grh.dgid, grh.sgid_index, dlid, is_global, port_num;
        ibv_send_wr: next, wr.ud.ah, wr.ud.remote_qpn;
        ibv_recv_wr: wr_id, next, sg_list, num_sge;
        ibv_sge: addr;
        ibv_wc: qp_num, wc_flags;
        ibv_cq_ex: status, start_poll, next_poll;
        ibv_async_event: event_type;
    };
    for offset in bound {
        assert!(OFFSETS.contains(&offset), "{offset:?}");
    }
    assert_eq!(size_of::<ibv_wc>(), COMPLETION_BYTES);
}
