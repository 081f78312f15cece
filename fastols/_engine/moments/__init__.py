"""From rows to a mergeable summary of their means and cross products."""
