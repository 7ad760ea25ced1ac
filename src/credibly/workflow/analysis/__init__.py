"""From measured multipoles of galaxies to the posterior of a cosmology."""
