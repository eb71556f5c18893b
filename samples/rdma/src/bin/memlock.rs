//! `memlock [DEVICE [COUNT]]` registers up to COUNT buffers of 256 KiB. Under `ulimit -l`, the rest fail.

use rdma_samples::{argument, open_device};

fn main() -> std::io::Result<()> {
    let (context, count) = (open_device()?, argument(2, 64)?);
    let domain = context.alloc_pd()?;
    let regions: Vec<_> = (0..count).filter_map(|_| domain.allocate::<u8>(256 << 10).ok()).collect();
    // A job holds its buffers for a while.
    std::thread::sleep(std::time::Duration::from_secs(2));
    println!("registered={} failed={}", regions.len(), count - regions.len());
    Ok(())
}
