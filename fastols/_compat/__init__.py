"""The faces of other libraries. They map arguments and results, and nothing more."""
