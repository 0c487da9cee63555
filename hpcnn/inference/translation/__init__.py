"""Translating with a trained seq2seq model."""
