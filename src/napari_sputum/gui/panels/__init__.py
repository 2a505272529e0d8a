"""The parts of the dock, one to a task."""
