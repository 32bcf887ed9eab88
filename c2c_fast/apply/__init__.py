"""Apply: turn a model's probabilities into results, and account for every row."""
