"""Reading manifests from files as kubectl would, keeping the line of every field."""
