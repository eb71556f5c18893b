! The Fortran caller among the workloads: `workloads ROUNDS`.
program workloads
  use mpi_f08
  implicit none
  character(20) :: word
  integer :: i, rounds, rank, total
  double precision :: start
  call get_command_argument(1, word)
  read (word, *) rounds
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  start = MPI_Wtime()
  do i = 1, 1000 * rounds
    call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  end do
  if (rank == 0) print *, 'loop_s=', MPI_Wtime() - start
  call MPI_Finalize()
end program
