"""The dataset classes: immutable descriptions, which are lowered to native stages to run."""
