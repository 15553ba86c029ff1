"""Adds the router to labelled pods: as an admission webhook, or offline to manifests."""
