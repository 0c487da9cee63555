"""Kinds of learning. A task owns its loss, its batches, its scores and its predictions."""
