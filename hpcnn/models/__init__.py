"""Forward functions. A model knows nothing of strategies, precisions or its own gradient."""
