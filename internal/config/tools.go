package config

// Shell configures the sandboxed shell.
type Shell struct{}

// Web configures fetching and searching.
type Web struct{}

// Skills configures what skills may use.
type Skills struct{}

// MCP lists the MCP servers.
type MCP struct{}
