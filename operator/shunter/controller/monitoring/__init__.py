"""Reads the load on each fleet, from Prometheus or from the servers themselves."""
