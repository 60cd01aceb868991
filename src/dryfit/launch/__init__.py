"""Start a script as Python would, inside a guard, and end its processes afterwards.

Three processes take part. The supervisor (`command`, `launcher`, `child`) starts a `keeper`,
which starts the script's interpreter (`startup`, `runner`) and outlives everything it spawns.
Where there is no `fork`, a cleaner takes the keeper's place (see `process_tree`).
Every process imports this package, so it imports nothing itself.
"""
