"""statsmodels' linear models, their results, and the results of tests and predictions."""
