"""From files to an encoded, memory-mapped cache, and from there to a rank's batches."""
