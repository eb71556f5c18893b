//! The calls in which a thread waits for a GPU. Only those that took a while are recorded.

use super::log::Entry;
use super::{Call, export};
use tracecap_wire::transport::What;

/// Some tens of microseconds.
const LEAST_TICKS: u64 = 100_000;

macro_rules! waits {
    ($($name:ident $(($arguments:literal))?)*) => {
        export! { crate::loader::ANY_LIBRARY; $($name $(($arguments))? => |call| on_wait(call, stringify!($name)),)* }
    };
}

waits! {
    cudaDeviceSynchronize cudaStreamSynchronize cudaStreamSynchronize_ptsz cudaEventSynchronize
    cuCtxSynchronize cuCtxSynchronize_v2 cuStreamSynchronize cuStreamSynchronize_ptsz cuEventSynchronize
    hipDeviceSynchronize hipStreamSynchronize hipEventSynchronize
    zeCommandQueueSynchronize zeCommandListHostSynchronize zeEventHostSynchronize zeFenceHostSynchronize
    clFinish clWaitForEvents
    // With pageable memory, even an asynchronous copy waits for the kernels before it.
    cudaMemcpy cudaMemcpy_ptds cudaMemcpyAsync cudaMemcpyAsync_ptsz
    cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz
    cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz
    hipMemcpy hipMemcpyAsync hipMemcpyWithStream
    cudaMemcpy2D(7) cudaMemcpy2D_ptds(7) cudaMemcpy2DAsync(8) cudaMemcpy2DAsync_ptsz(8)
    cudaMemcpy3D cudaMemcpy3D_ptds cudaMemcpy3DAsync cudaMemcpy3DAsync_ptsz
    cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz
    cuMemcpy3D_v2 cuMemcpy3D_v2_ptds cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz
    hipMemcpy2D(7) hipMemcpy2DAsync(8) hipMemcpy3D hipMemcpy3DAsync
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
