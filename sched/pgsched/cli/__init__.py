"""The command line."""

KUBECTL_PLUGIN = "kubectl pgsched"
