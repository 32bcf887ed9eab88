"""Save and load: the archive, the schema of a model, and migrations between formats."""
