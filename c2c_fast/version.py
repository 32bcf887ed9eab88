"""The package's version, which the build and saved models read."""

__version__ = "0.2.0"
