"""Cannon's product on a Cartesian grid of ranks."""
