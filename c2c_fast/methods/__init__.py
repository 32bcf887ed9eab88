"""The methods, one to a file: encoded rows in, a probability per candidate out."""
