"""MCP servers, behind two fixed tools."""
