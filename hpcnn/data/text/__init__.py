"""Parallel text: its lines, vocabularies, alignments and batches."""
