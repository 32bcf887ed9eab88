"""Evaluate: hold rows out, sum the metrics, and report them."""
