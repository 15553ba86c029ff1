"""A fleet in virtual time. Servers and callers are modelled; plans, tiers and scaling are the real code."""
