"""Tables of any origin as Polars frames, and ways to work through them in parts."""
