"""What commands ask of the record. Each is a call, answered where the database is: in the command, or in the server."""

MOST_ROWS = 100_000
LONGEST_TEXT = 1024
