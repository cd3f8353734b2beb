"""The model of a set of wheels that every command shares.

| Question | Module |
|---|---|
| What is a wheel tied to: vendor, Python, architecture? | `variant` |
| What does a wheel hold? | `contents` |
| What does it require, all the way down? | `requirements` |
| Which wheels install together? | `grouping` |
| Does this code serve that GPU? | `coverage` |
| What does a repaired wheel preload? | `shim` |
| What is a finding? | `findings` |

Import from the modules: most commands need only some, and `packaging` is slow to load.
"""
