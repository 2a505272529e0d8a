"""A project's images, people's work on them, and the stored results."""
