"""Classification: how likely is a measured cell to be malignant?"""
