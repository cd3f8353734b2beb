"""Imports modules in the Python under test, and logs what happens. Standard library only.

    python -I -S probe.py SITE_PACKAGES LOG MODULE...

Each import adds a line of JSON to LOG. It stops at the first that fails.
"""

import importlib
import json
import os
import site
import sys


def mapped_libraries() -> list[str]:
    with open("/proc/self/maps") as maps:
        paths = {line.split(None, 5)[-1].rstrip("\n") for line in maps}
    return sorted(path for path in paths if ".so" in os.path.basename(path))


def main(site_packages: str, log_path: str, *modules: str) -> None:
    # What a venv's own Python does; another platform's Python is not the venv's.
    sys.prefix = sys.exec_prefix = site_packages.rsplit("/lib/", 1)[0]
    site.addsitedir(site_packages)
    with open(log_path, "w", buffering=1) as log:
        for module in modules:
            try:
                importlib.import_module(module)
            except BaseException as error:  # Some packages call sys.exit().
                text = " ".join(f"{type(error).__name__}: {error}".split())
                print(json.dumps({"error": text}), file=log)
                break
            print(json.dumps({"imported": module}), file=log)
        print(json.dumps({"mapped": mapped_libraries()}), file=log)
    os._exit(0)  # Threads that a package started must not keep the process alive.


if __name__ == "__main__":
    main(*sys.argv[1:])
