"""From a summary to coefficients."""
