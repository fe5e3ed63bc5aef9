"""The actions that YuniKorn's configuration adds to a cycle."""
