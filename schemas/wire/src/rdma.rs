//! Where the probe finds things in the structures of libibverbs 1 and librdmacm 1, on 64-bit machines.
//!
//! The probe links neither. Tests check every offset against the libraries' own definitions.

macro_rules! layouts {
    ($($name:ident = $offset:literal, $structure:ident $($path:ident).+;)*) => {
        $(pub const $name: usize = $offset;)*

        /// Each structure, field and offset above.
        pub const OFFSETS: &[(&str, &str, usize)] = &[$((stringify!($structure), stringify!($($path).+), $offset)),*];
    };
}

layouts! {
    CONTEXT_DEVICE = 0, ibv_context device;
    CONTEXT_POLL_CQ = 96, ibv_context ops.poll_cq;
    CONTEXT_POST_SRQ_RECV = 168, ibv_context ops.post_srq_recv;
    CONTEXT_POST_SEND = 208, ibv_context ops.post_send;
    CONTEXT_POST_RECV = 216, ibv_context ops.post_recv;
    CONTEXT_ABI = 320, ibv_context abi_compat;
    EXTENSION_CREATE_CQ = 200, verbs_context create_cq_ex;
    EXTENSION_CREATE_QP = 264, verbs_context create_qp_ex;
    EXTENSION_SIZE = 312, verbs_context sz;
    EXTENSION_CONTEXT = 320, verbs_context context;
    DEVICE_NAME = 24, ibv_device name;
    LIMIT_MR_SIZE = 80, ibv_device_attr max_mr_size;
    LIMIT_QP = 108, ibv_device_attr max_qp;
    LIMIT_CQ = 128, ibv_device_attr max_cq;
    LIMIT_MR = 136, ibv_device_attr max_mr;
    LIMIT_GROUPS = 188, ibv_device_attr max_mcast_grp;
    LIMIT_GROUP_QP = 192, ibv_device_attr max_mcast_qp_attach;
    PORT_LID = 34, ibv_port_attr lid;
    PD_CONTEXT = 0, ibv_pd context;
    MR_PD = 8, ibv_mr pd;
    QP_CONTEXT = 0, ibv_qp context;
    QP_NUMBER = 52, ibv_qp qp_num;
    QP_TYPE = 60, ibv_qp qp_type;
    QP_FIRST_REQUEST = 184, ibv_qp_ex wr_atomic_cmp_swp;
    QP_LAST_REQUEST = 264, ibv_qp_ex wr_send_tso;
    QP_SET_UD_ADDRESS = 272, ibv_qp_ex wr_set_ud_addr;
    QP_ATTR_STATE = 0, ibv_qp_attr qp_state;
    QP_ATTR_PEER = 28, ibv_qp_attr dest_qp_num;
    QP_ATTR_PATH = 56, ibv_qp_attr ah_attr;
    PATH_GID = 0, ibv_ah_attr grh.dgid;
    PATH_OWN_GID_INDEX = 20, ibv_ah_attr grh.sgid_index;
    PATH_LID = 24, ibv_ah_attr dlid;
    PATH_IS_GLOBAL = 29, ibv_ah_attr is_global;
    PATH_PORT = 30, ibv_ah_attr port_num;
    SEND_NEXT = 8, ibv_send_wr next;
    SEND_UD_HANDLE = 40, ibv_send_wr wr.ud.ah;
    SEND_UD_PEER = 48, ibv_send_wr wr.ud.remote_qpn;
    RECEIVE_ID = 0, ibv_recv_wr wr_id;
    RECEIVE_NEXT = 8, ibv_recv_wr next;
    RECEIVE_BUFFERS = 16, ibv_recv_wr sg_list;
    RECEIVE_BUFFER_COUNT = 24, ibv_recv_wr num_sge;
    BUFFER_ADDRESS = 0, ibv_sge addr;
    COMPLETION_ID = 0, ibv_wc wr_id;
    COMPLETION_STATUS = 8, ibv_wc status;
    COMPLETION_OPCODE = 12, ibv_wc opcode;
    COMPLETION_VENDOR_ERROR = 16, ibv_wc vendor_err;
    COMPLETION_QP = 28, ibv_wc qp_num;
    COMPLETION_FLAGS = 36, ibv_wc wc_flags;
    CQ_STATUS = 132, ibv_cq_ex status;
    CQ_START_POLL = 144, ibv_cq_ex start_poll;
    CQ_NEXT_POLL = 152, ibv_cq_ex next_poll;
    ASYNC_TYPE = 8, ibv_async_event event_type;
    ID_CONTEXT = 0, rdma_cm_id verbs;
    ID_LOCAL = 32, rdma_cm_id route.addr.src_addr;
    ID_REMOTE = 160, rdma_cm_id route.addr.dst_addr;
    ID_EVENT = 352, rdma_cm_id event;
    EVENT_ID = 0, rdma_cm_event id;
    EVENT_TYPE = 16, rdma_cm_event event;
    EVENT_STATUS = 20, rdma_cm_event status;
    EVENT_JOIN_CONTEXT = 24, rdma_cm_event param.ud.private_data;
    EVENT_GROUP = 40, rdma_cm_event param.ud.ah_attr;
    INFO_FLAGS = 0, rdma_addrinfo ai_flags;
    INFO_REMOTE = 32, rdma_addrinfo ai_dst_addr;
    JOIN_ADDRESS = 8, rdma_cm_join_mc_attr_ex addr;
}

pub const COMPLETION_BYTES: usize = 48;

/// `enum rdma_cm_event_type`, from 0.
pub const CM_EVENTS: [&str; 16] = [
    "ADDR_RESOLVED",
    "ADDR_ERROR",
    "ROUTE_RESOLVED",
    "ROUTE_ERROR",
    "CONNECT_REQUEST",
    "CONNECT_RESPONSE",
    "CONNECT_ERROR",
    "UNREACHABLE",
    "REJECTED",
    "ESTABLISHED",
    "DISCONNECTED",
    "DEVICE_REMOVAL",
    "MULTICAST_JOIN",
    "MULTICAST_ERROR",
    "ADDR_CHANGE",
    "TIMEWAIT_EXIT",
];

/// `enum ibv_qp_state`, from 0.
pub const QP_STATES: [&str; 7] = ["RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"];

/// `enum ibv_qp_type`, from 2.
pub const QP_TYPES: [&str; 3] = ["RC", "UC", "UD"];

/// `enum ibv_wc_status`, from 0.
#[rustfmt::skip]
pub const COMPLETION_STATUSES: [&str; 22] = [
    "SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR", "WR_FLUSH_ERR", "MW_BIND_ERR",
    "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR", "REM_ACCESS_ERR", "REM_OP_ERR", "RETRY_EXC_ERR",
    "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR", "REM_INV_RD_REQ_ERR", "REM_ABORT_ERR", "INV_EECN_ERR",
    "INV_EEC_STATE_ERR", "FATAL_ERR", "RESP_TIMEOUT_ERR", "GENERAL_ERR",
];

/// `enum ibv_event_type`, from 0.
#[rustfmt::skip]
pub const ASYNC_EVENTS: [&str; 20] = [
    "CQ_ERR", "QP_FATAL", "QP_REQ_ERR", "QP_ACCESS_ERR", "COMM_EST", "SQ_DRAINED", "PATH_MIG", "PATH_MIG_ERR",
    "DEVICE_FATAL", "PORT_ACTIVE", "PORT_ERR", "LID_CHANGE", "PKEY_CHANGE", "SM_CHANGE", "SRQ_ERR",
    "SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED", "CLIENT_REREGISTER", "GID_CHANGE", "WQ_FATAL",
];
