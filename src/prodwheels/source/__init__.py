"""Source trees: fetching one, reading one, and copying it for a build without changing it."""

from prodwheels.source.checkout import Checkout, read_checkout
from prodwheels.source.fetch import FetchOptions, fetch, pin_of, without_credentials
from prodwheels.source.history import link_history
from prodwheels.source.mirror import Listing, list_files, mirror
from prodwheels.source.pins import Patch, Pin, default_pin, pinning_recipe, read_manifest

__all__ = [
    "Checkout",
    "FetchOptions",
    "Listing",
    "Patch",
    "Pin",
    "default_pin",
    "fetch",
    "link_history",
    "list_files",
    "mirror",
    "pin_of",
    "pinning_recipe",
    "read_checkout",
    "read_manifest",
    "without_credentials",
]
