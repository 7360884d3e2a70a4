"""Launchers that reproduce figures. They are run from a checkout, and are not installed."""
