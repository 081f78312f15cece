"""The asv suite: the time, memory and error of every public feature, small and large."""
