"""A folder for each API that pgsched reads or writes. `registry.py` says what one provides."""
