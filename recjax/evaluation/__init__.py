"""Scoring a model on held-out events, and setting such scores side by side."""
