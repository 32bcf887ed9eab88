"""Where frames become arrays: codes, features and skills are validated and numbered here."""
