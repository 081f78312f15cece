"""The arithmetic, by subject. Each kernel lies beside the Python that drives it."""
