"""A reducer makes the gradients of a group of ranks one. It knows flat buffers, and no model."""
