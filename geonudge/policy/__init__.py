"""Priors, prices, transport and budgets. Arrays in, arrays out."""
