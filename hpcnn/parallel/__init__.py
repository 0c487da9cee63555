"""Ranks, and the strategies by which they train together. The only importer of mpi4py."""
