//! The calls in which a thread waits for a GPU. Only those that took a while are recorded.

use super::log::Entry;
use super::{Call, export};
use tracecap_wire::transport::What;

/// Some tens of microseconds.
const LEAST_TICKS: u64 = 100_000;

macro_rules! waits {
    ($($name:ident)*) => {
        export! { crate::loader::ANY_LIBRARY; $($name => |call| on_wait(call, stringify!($name)),)* }
    };
}

waits! {
    cudaDeviceSynchronize cudaStreamSynchronize cudaStreamSynchronize_ptsz cudaEventSynchronize cudaMemcpy cudaMemcpy_ptds
    cuCtxSynchronize cuStreamSynchronize cuStreamSynchronize_ptsz cuEventSynchronize
    hipDeviceSynchronize hipStreamSynchronize hipEventSynchronize hipMemcpy
    zeCommandQueueSynchronize zeCommandListHostSynchronize zeEventHostSynchronize zeFenceHostSynchronize
    clFinish clWaitForEvents
}

fn on_wait(call: Call, name: &str) -> usize {
    // What the MPI library waits for is a part of its transfer.
    match Entry::begin(call).filter(|entry| entry.record.mpi_site == 0) {
        Some(entry) => call.then(|_, _| {
            if entry.ticks_so_far() >= LEAST_TICKS {
                entry.write_with(What::GpuWaited, name.as_bytes());
            }
        }),
        None => call.forward(),
    }
}
