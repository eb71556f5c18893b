/* Stands in for NVIDIA's driver, which spins while it waits. A runtime that is linked in statically calls it unseen. */
void spin_for_gpu(void)
{
    for (volatile int i = 0; i < 8000000; i++)
        ;
}
