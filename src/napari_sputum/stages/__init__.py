"""Detection, segmentation, measurement and classification, with their settings."""
