"""A mixer brings the weights of groups together now and then. It knows no model."""
