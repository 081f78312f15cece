"""Many fits in one call. Each kind of problem fills a table with a column for each fit."""
