"""Galaxies: a Lagrangian bias expansion on simulated matter, as fields, points and spectra."""
