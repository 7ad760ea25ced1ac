"""From a prior, a simulator and one observation to a posterior."""
