"""The reference pages of chart values, metrics, errors and limits.

Each page is a template in `templates/`. Its prose is written there, and its names and figures are read from
the source, so that they cannot drift.
"""
