/* The ranks swap 8,000 bytes and then 8,800, which is past the eager limit that this sample sets. Beyond the limit, the
 * library is told to cut messages into tiny pieces. The healthy twin raises the limit. */
#include "sample.h"

int main(int argc, char **argv)
{
    static char out[8800], in[8800];
    const char *limit = argc > 1 && !strcmp(argv[1], "healthy") ? "16384" : "8400";
    const char *settings[][2] = {
        {"OMPI_MCA_pml", "ob1"},
        {"OMPI_MCA_btl_vader_eager_limit", limit},
        {"OMPI_MCA_btl_vader_rndv_eager_limit", "80"},
        {"OMPI_MCA_btl_vader_max_send_size", "80"},
        {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        setenv(settings[i][0], settings[i][1], 0);
    start(argc, argv);
    for (int step = 0; step < 40000; step++)
        MPI_Sendrecv(out, 8000 + step % 2 * 800, MPI_CHAR, 1 - rank, 0, in, sizeof in, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
