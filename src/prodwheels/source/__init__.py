"""Source trees: reading a checkout, and copying it for a build without changing it."""

from prodwheels.source.checkout import Checkout, read_checkout
from prodwheels.source.mirror import Listing, link_history, list_files, mirror

__all__ = ["Checkout", "Listing", "link_history", "list_files", "mirror", "read_checkout"]
