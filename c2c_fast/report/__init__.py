"""The `Report`: its tables, its text and its page."""
