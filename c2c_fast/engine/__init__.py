"""The verbs: fit, apply, evaluate, score, save and load."""
