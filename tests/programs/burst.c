/* Creates the file "ready", waits for the file "go", makes 300,000 calls, and creates "done".
 * It then waits for "end". */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void handshake(const char *say, const char *hear)
{
    fclose(fopen(say, "w"));
    while (access(hear, F_OK) != 0)
        usleep(10000);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    handshake("ready", "go");
    for (int i = 0; i < 300000; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    handshake("done", "end");
    return MPI_Finalize();
}
