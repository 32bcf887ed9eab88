"""How probabilities and predictions are judged."""
