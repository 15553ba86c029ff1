"""Plans the fleet with the workflows: replicas for each backend, and a mix of plans for each workflow."""
