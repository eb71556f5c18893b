//! `connection-storm [DEVICE [COUNT]]` connects pairs of queue pairs one after another, as lazy MPI ranks do, and
//! sends a message over each.

use ibverbs::{ibv_qp_type::IBV_QPT_RC, ibv_wc};
use rdma_samples::{GID_INDEX, argument, open_device};

fn main() -> std::io::Result<()> {
    let (context, count) = (open_device()?, argument(2, 100)?);
    let (queue, domain) = (context.create_cq(16, 0)?, context.alloc_pd()?);
    let mut memory = domain.allocate::<u64>(2)?;
    let mut connected = Vec::new();
    for _ in 0..count {
        let prepare = || domain.create_qp(&queue, &queue, IBV_QPT_RC).set_gid_index(GID_INDEX).build();
        let (a, b) = (prepare()?, prepare()?);
        let (to_a, to_b) = (a.endpoint(), b.endpoint());
        let (mut a, mut b) = (a.handshake(to_b)?, b.handshake(to_a)?);
        // SAFETY: the memory is left alone until both requests have completed.
        unsafe {
            b.post_receive(&mut memory, ..1, 0)?;
            a.post_send(&mut memory, 1.., 1)?;
        }
        let mut completed = 0;
        while completed < 2 {
            completed += queue.poll(&mut [ibv_wc::default(); 2])?.len();
        }
        connected.push((a, b));
    }
    println!("connections={}", connected.len());
    Ok(())
}
