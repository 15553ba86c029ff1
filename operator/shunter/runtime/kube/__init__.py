"""The Kubernetes API, spoken in plain dicts."""
