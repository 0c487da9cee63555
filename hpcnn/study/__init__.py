"""Scaling studies: running their points, and reporting T_P, S_P and efficiency."""
