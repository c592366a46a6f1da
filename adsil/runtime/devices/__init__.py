"""Runs pmap. A *team* of workers, threads or MPI ranks, divides the devices into shares."""
