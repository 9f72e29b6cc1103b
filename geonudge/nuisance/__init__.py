"""Outcome models, propensity ratios, the image encoder and folds. Arrays in, arrays out."""
