"""Runs that outlive their router: holding them, taking them up again, and their routes."""
