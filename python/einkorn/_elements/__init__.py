"""Elements as Python sees them: stacking, shapes, and PyTorch's tensors."""
