/* Rank 1 waits for a long OpenCL command at every step. In the healthy twin, both ranks do. Link with -lOpenCL.
 * Any OpenCL device that runs native kernels will do, such as PoCL's, which needs no GPU. */
#include "sample.h"
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

static void kernel(void *unused) { usleep(8000); }

int main(int argc, char **argv)
{
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return fputs("gpu-wait: there is no OpenCL device; install pocl-opencl-icd\n", stderr), 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    start(argc, argv);
    for (int step = 0; step < 120; step++) {
        if (rank == 1 || !faulty)
            clEnqueueNativeKernel(queue, kernel, NULL, 0, 0, NULL, NULL, 0, NULL, NULL);
        clFinish(queue);
        agree(compute(5));
    }
    return MPI_Finalize();
}
