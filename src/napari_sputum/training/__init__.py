"""Making a bundle from labelled images. It needs PyTorch, from the `train` extra."""
