//! `not-ready [DEVICE [POSTS]]` sends to a queue pair that has no receive posted, unless POSTS is `true`.

use ibverbs::{ibv_qp_type::IBV_QPT_RC, ibv_wc};
use rdma_samples::{GID_INDEX, argument, open_device};

fn main() -> std::io::Result<()> {
    let (context, posts) = (open_device()?, argument(2, false)?);
    let (queue, domain) = (context.create_cq(16, 0)?, context.alloc_pd()?);
    let mut memory = domain.allocate::<u64>(2)?;
    let prepare =
        || domain.create_qp(&queue, &queue, IBV_QPT_RC).set_gid_index(GID_INDEX).set_rnr_retry(2).build();
    let (a, b) = (prepare()?, prepare()?);
    let (to_a, to_b) = (a.endpoint(), b.endpoint());
    let (mut a, mut b) = (a.handshake(to_b)?, b.handshake(to_a)?);
    // SAFETY: the memory is left alone until a request has completed, and with it the other.
    unsafe {
        if posts {
            b.post_receive(&mut memory, ..1, 0)?;
        }
        a.post_send(&mut memory, 1.., 1)?;
    }
    while queue.poll(&mut [ibv_wc::default(); 2])?.is_empty() {}
    Ok(())
}
