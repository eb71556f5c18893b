/* The library finds nothing of its launcher, as under another MPI's, so each rank is rank 0 of 1. */
#include "sample.h"

int main(int argc, char **argv)
{
    for (char **variable = environ; argc < 2 && *variable;)
        if (!strncmp(*variable, "OMPI_", 5) || !strncmp(*variable, "PMI", 3))
            unsetenv(strndup(*variable, strcspn(*variable, "=")));
        else
            variable++;
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    start(argc, argv);
    agree(compute(300));
    MPI_Finalize();
}
