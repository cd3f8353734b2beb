"""A static package index that any file server can serve."""

from prodwheels.index.state import State, WheelSet
from prodwheels.index.store import Index, is_url

__all__ = ["Index", "State", "WheelSet", "is_url"]
