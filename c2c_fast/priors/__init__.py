"""Priors: each link's share of its group, before any evidence."""
