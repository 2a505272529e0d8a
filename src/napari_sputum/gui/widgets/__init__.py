"""Controls and plots that the panels are built from."""
