/* Prints whether a function of MPI 4 seems to exist, to a weak reference and to dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

extern int MPI_Init(int *, char ***), MPI_Finalize(void);
extern int MPI_Allreduce_c() __attribute__((weak));

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("%d %d\n", MPI_Allreduce_c != NULL, dlsym(RTLD_DEFAULT, "MPI_Allreduce_c") != NULL);
    return MPI_Finalize();
}
