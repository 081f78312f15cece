"""Second passes over the rows, for leverage and robust errors."""
