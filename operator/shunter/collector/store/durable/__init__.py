"""Durable runs. Whatever changes one, or its entries or approvals, first locks its row."""
