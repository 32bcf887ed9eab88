"""Fit: check the settings, count the classes, and have each method learn."""
