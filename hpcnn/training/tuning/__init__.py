"""The search of `tune`: its space, its trials, and the ensemble of the best."""
