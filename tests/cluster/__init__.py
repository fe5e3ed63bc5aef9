"""pgsched as it is shipped, on a cluster whose containers really run. docs/cluster-test.md describes it."""
