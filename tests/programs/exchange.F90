! The exchange of exchange.c, through mpif.h, `use mpi` or `use mpi_f08`.
program exchange
#if defined(USE_MPI_F08)
  use mpi_f08
  implicit none
  type(MPI_Comm) :: reversed
  type(MPI_Request) :: requests(2)
#else
#if defined(USE_MPI)
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: reversed, requests(2)
#endif
  integer :: rank, i, e, data(4) = [1, 2, 3, 4]
  integer, volatile :: got(4) = 0
  call start
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, 1 - rank, reversed, e) ! = MPI_Comm_split * 1 - -
  do i = 1, 3
    if (rank == 0) then
      call MPI_Send(data, 4, MPI_INTEGER, 0, 7, reversed, e) ! = MPI_Send 0 3 1 16
    else
      call MPI_Recv(got, 4, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, MPI_STATUS_IGNORE, e) ! = MPI_Recv 1 3 0 16
    end if
  end do
  call MPI_Irecv(got, 2, MPI_INTEGER, rank, 8, reversed, requests(1), e) ! = MPI_Irecv * 1 other 8
  call MPI_Isend(data, 2, MPI_INTEGER, rank, 8, reversed, requests(2), e) ! = MPI_Isend * 1 other 8
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e) ! = MPI_Waitall * 1 - -
  call MPI_Bcast(data, 3, MPI_INTEGER, 0, reversed, e) ! = MPI_Bcast * 1 1 12
  call MPI_Allreduce(MPI_IN_PLACE, got, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e) ! = MPI_Allreduce * 1 - 4
  call finish
  if (got(1) /= 2) error stop
contains
  ! gfortran 12 gives these two calls the line of their procedure, so each is on that line.
  subroutine start; call MPI_Init(e); end subroutine ! = MPI_Init * 1 - -
  subroutine finish; call MPI_Finalize(e); end subroutine ! = MPI_Finalize * 1 - -
end program
