/* Prints the seconds that MPI_Allreduce takes for a sum of fp32. Its arguments are the elements and the repeats. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    int elements = atoi(arguments[1]), repeats = atoi(arguments[2]), rank;
    float *own = malloc(elements * sizeof *own), *sum = malloc(elements * sizeof *sum);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < elements; i++) own[i] = (i + rank) % 1000;
    /* The first call pays for fresh pages and for connecting, and is not timed. */
    MPI_Allreduce(own, sum, elements, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < repeats; i++) MPI_Allreduce(own, sum, elements, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%g\n", (MPI_Wtime() - start) / repeats);
    return MPI_Finalize();
}
