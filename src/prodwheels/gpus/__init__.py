"""GPU targets as values. Each vendor's file in `vendors` has a subclass of `Target`."""
