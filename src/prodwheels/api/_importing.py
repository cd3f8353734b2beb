"""The lock that the API holds while it imports a module at its first use."""

from threading import RLock

# Python can deadlock when one thread imports a package and another one of its modules.
IMPORT_LOCK = RLock()
