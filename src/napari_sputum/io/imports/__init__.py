"""Label files, read as ground truth: `files.open_labels`, then `adoption.adopt`."""
