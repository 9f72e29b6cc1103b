"""Held-out value, comparisons, overlap, controls and sensitivity. Arrays in, arrays out."""
