"""Calls to HTTP tools and MCP servers."""
