"""Optimizers over flat buffers, and the schedules of their rates."""
