"""What users write and what Shunter stores: the kinds, the graph, manifests, formats and errors."""
