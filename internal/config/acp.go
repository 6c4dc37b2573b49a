package config

// ACP configures coding agents.
type ACP struct{}
