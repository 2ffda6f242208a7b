"""DataLoader: another way to describe a pipeline for the same engine."""
