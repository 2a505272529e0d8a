"""Experiments on labelled images: those of both papers, and the pipeline's own figures."""
