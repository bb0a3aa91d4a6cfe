"""From results to a decision: recommendations, remedies and the budget."""
