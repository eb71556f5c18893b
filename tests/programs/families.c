/* Calls from every family in the call table, on 2 ranks, annotated as in exchange.c. A count of "+" is for
 * polls. Lines with MPI_VERSION 4 calls end in "4". It prints how many messages each rank received. */
#include <mpi.h>
#include <stdio.h>

#define W MPI_COMM_WORLD
#define NO MPI_STATUS_IGNORE
static int rank, other, out[8], in[8], flag, count, which[2], received;
static int ones[2] = {1, 1}, places[2] = {0, 1};
static MPI_Request r[2];

static void point_to_point(void)
{
    MPI_Message message;
    MPI_Sendrecv(out, 2, MPI_INT, other, 1, in, 2, MPI_INT, MPI_ANY_SOURCE, 1, W, NO); // = MPI_Sendrecv * 1 other 8
    MPI_Sendrecv_replace(in, 3, MPI_INT, other, 2, other, 2, W, NO); // = MPI_Sendrecv_replace * 1 other 12
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 3, W); // = MPI_Send * 1 - 4
    MPI_Issend(out, 1, MPI_INT, other, 4, W, r); // = MPI_Issend * 1 other 4
    MPI_Probe(MPI_ANY_SOURCE, 4, W, NO); // = MPI_Probe * 1 other 4
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, W, r + 1); // = MPI_Irecv * 1 -1 4
    for (int i = 0; i < 2; i++)
        MPI_Waitany(2, r, which, NO); // = MPI_Waitany * 2 - -
    MPI_Isend(out, 2, MPI_INT, other, 5, W, r); // = MPI_Isend * 1 other 8
    MPI_Request_free(r); // = MPI_Request_free * 1 - -
    MPI_Mprobe(other, 5, W, &message, NO); // = MPI_Mprobe * 1 other 8
    MPI_Mrecv(in, 4, MPI_INT, &message, NO); // = MPI_Mrecv * 1 - 8
    MPI_Irecv(in, 1, MPI_INT, other, 6, W, r); // = MPI_Irecv * 1 other 4
    MPI_Cancel(r); // = MPI_Cancel * 1 - -
    MPI_Wait(r, NO); // = MPI_Wait * 1 - -
    MPI_Barrier(W); // = MPI_Barrier * 1 - -
    MPI_Recv_init(in, 1, MPI_INT, other, 6, W, r); // = MPI_Recv_init * 1 other 4
    MPI_Send_init(out, 1, MPI_INT, other, 6, W, r + 1); // = MPI_Send_init * 1 other 4
    for (int i = 0; i < 3; i++) {
        MPI_Startall(2, r); // = MPI_Startall * 3 - -
        for (flag = 0; !flag;)
            MPI_Testall(2, r, &flag, MPI_STATUSES_IGNORE); // = MPI_Testall * + - -
    }
    MPI_Irecv(in, 1, MPI_INT, other, 7, W, r); // = MPI_Irecv * 1 other 4
    MPI_Ssend(out, 1, MPI_INT, other, 7, W); // = MPI_Ssend * 1 other 4
    MPI_Waitsome(1, r, &count, which, MPI_STATUSES_IGNORE); // = MPI_Waitsome * 1 - -
    for (int i = 0; i < 1000; i++)
        MPI_Iprobe(other, 99, W, &flag, NO); // = MPI_Iprobe * 1000 other -
    received += 8;
}

static void collectives(void)
{
    MPI_Datatype pair, types[2] = {MPI_INT, MPI_SHORT}, own[2] = {types[rank], types[rank]};
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 1, pair, W); // = MPI_Allgather * 1 - 8
    MPI_Type_free(&pair);
    MPI_Gatherv(out, 1, MPI_INT, in, ones, places, MPI_INT, 1, W); // = MPI_Gatherv * 1 1 4
    MPI_Scatter(out, 2, MPI_INT, in, 2, MPI_INT, 0, W); // = MPI_Scatter * 1 0 8
    MPI_Reduce(out, in, 3, MPI_INT, MPI_SUM, 1, W); // = MPI_Reduce * 1 1 12
    MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, W); // = MPI_Scan * 1 - 4
    MPI_Alltoallv(out, ones, places, MPI_INT, in, ones, places, MPI_INT, W); // = MPI_Alltoallv * 1 - 8
    MPI_Alltoallw(out, ones, (int[]){0, 4}, types, in, ones, (int[]){0, 4}, own, W); // = MPI_Alltoallw * 1 - 6
    MPI_Iallreduce(out, in, 2, MPI_INT, MPI_SUM, W, r); // = MPI_Iallreduce * 1 - 8
    MPI_Wait(r, NO); // = MPI_Wait * 1 - -
}

static void communicators(void)
{
    MPI_Comm ring, copy, inter;
    MPI_Cart_create(W, 1, (int[]){2}, (int[]){1}, 0, &ring); // = MPI_Cart_create * 1 - -
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, ring); // = MPI_Neighbor_alltoall * 1 - 8
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(ring, &copy); // = MPI_Comm_dup * 2 - -
        MPI_Sendrecv(out, 1, MPI_INT, other, 1, in, 1, MPI_INT, other, 1, copy, NO); // = MPI_Sendrecv * 2 other 4
        MPI_Comm_free(&copy); // = MPI_Comm_free * 2 - -
    }
    MPI_Intercomm_create(MPI_COMM_SELF, 0, W, other, 50, &inter); // = MPI_Intercomm_create * 1 - -
    MPI_Sendrecv(out, 1, MPI_INT, 0, 1, in, 1, MPI_INT, MPI_ANY_SOURCE, 1, inter, NO); // = MPI_Sendrecv * 1 other 4
    received += 3;
}

static void windows_and_files(void)
{
    MPI_Win window;
    MPI_File file;
    int *memory, mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    MPI_Win_allocate(64, 4, MPI_INFO_NULL, W, &memory, &window); // = MPI_Win_allocate * 1 - -
    MPI_Win_fence(0, window); // = MPI_Win_fence * 1 - -
    MPI_Put(out, 5, MPI_INT, other, 0, 5, MPI_INT, window); // = MPI_Put * 1 other 20
    MPI_Win_fence(0, window); // = MPI_Win_fence * 1 - -
    MPI_Win_free(&window); // = MPI_Win_free * 1 - -
    MPI_File_open(W, "families.dat", mode, MPI_INFO_NULL, &file); // = MPI_File_open * 1 - -
    MPI_File_write_at_all(file, 32 * rank, out, 8, MPI_INT, NO); // = MPI_File_write_at_all * 1 - 32
    MPI_File_read_at(file, 32 * rank, in, 4, MPI_INT, NO); // = MPI_File_read_at * 1 - 16
    MPI_File_close(&file); // = MPI_File_close * 1 - -
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv); // = MPI_Init * 1 - -
    MPI_Comm_rank(W, &rank);
    other = 1 - rank;
    point_to_point();
    collectives();
    communicators();
    windows_and_files();
#if MPI_VERSION >= 4
    MPI_Isend_c(out, 3, MPI_INT, other, 9, W, r); // = MPI_Isend_c * 1 other 12 4
    MPI_Recv_c(in, 8, MPI_INT, other, 9, W, NO); // = MPI_Recv_c * 1 other 12 4
    MPI_Allreduce_init_c(out, in, 2, MPI_INT, MPI_SUM, W, MPI_INFO_NULL, r + 1); // = MPI_Allreduce_init_c * 1 - 8 4
    MPI_Start(r + 1); // = MPI_Start * 1 - - 4
    MPI_Waitall(2, r, MPI_STATUSES_IGNORE); // = MPI_Waitall * 1 - - 4
    received++;
#endif
    printf("%d\n", received);
    MPI_Finalize(); // = MPI_Finalize * 1 - -
    return 0;
}
