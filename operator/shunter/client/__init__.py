"""A small client for runs, approvals and feedback. The names in `__all__` are public."""

from shunter.client.clients import AsyncClient, Client
from shunter.client.results import Approval, Event, Run, RunStatus, ShunterError, Step

__all__ = ["Approval", "AsyncClient", "Client", "Event", "Run", "RunStatus", "ShunterError", "Step"]
