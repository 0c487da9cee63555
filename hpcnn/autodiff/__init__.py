"""A recorded graph of operations, its parameters, and the passes that run it."""
