"""Looks at a running Shunter from outside, for whoever is on call. It writes nothing."""
