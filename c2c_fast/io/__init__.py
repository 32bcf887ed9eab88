"""Read tables as people really save them, and write them without risk to the old file."""
