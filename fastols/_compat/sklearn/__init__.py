"""scikit-learn's linear models."""
