"""Whole studies: many waves and revisions, pruning, breaks in series and standard errors."""
