package config

// A2A configures talking to other agents.
type A2A struct{}
