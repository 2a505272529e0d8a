"""What people paint, correct and decide, kept apart from what the model computes."""
