"""What runs a dataset: its graph, its steps, its native stages and its iterator."""
