//! The broker over MCP: server and client.
