"""Detection: which pixels are cell?"""
