/* Asks for version 1.0 of libibverbs, whose structures differ from today's. */
#include <stddef.h>

#define OLD(name) __asm__(".symver " #name "," #name "@IBVERBS_1.0")
OLD(ibv_get_device_list);
OLD(ibv_open_device);
OLD(ibv_alloc_pd);
OLD(ibv_reg_mr);
OLD(ibv_dereg_mr);
void **ibv_get_device_list(int *count), *ibv_open_device(void *device), *ibv_alloc_pd(void *context);
void *ibv_reg_mr(void *pd, void *at, size_t bytes, int access);
int ibv_dereg_mr(void *region);

int main(void)
{
    static char memory[4096];
    void *region = ibv_reg_mr(ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0])), memory, sizeof memory, 1);
    return !region || ibv_dereg_mr(region);
}
