"""Pseudo-outcomes, the gain model and the yes/no learner. Arrays in, arrays out."""
