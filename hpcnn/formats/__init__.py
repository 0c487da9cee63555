"""The model file and the checkpoint, with their migrations."""
