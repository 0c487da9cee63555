"""Named arrays in HDF5, NetCDF and NumPy files, and MNIST's IDX files."""
