"""Segmentation: which cell does each detected pixel belong to, and is it nucleus?"""
