"""Ways to work through a table in parts: threads, streams and partitions."""
