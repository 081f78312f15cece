"""What a fit returns: statistics and summaries."""
