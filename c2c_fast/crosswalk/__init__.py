"""Crosswalks: reading them from publishers' files, composing them and checking them."""

from c2c_fast.crosswalk.check import CrosswalkCheck
from c2c_fast.crosswalk.crosswalk import Crosswalk

__all__ = ["Crosswalk", "CrosswalkCheck"]
