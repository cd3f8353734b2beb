"""Giving a wheel its preload shim, relative search paths, pins and true tag."""
