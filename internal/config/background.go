package config

// Heartbeat configures the periodic check.
type Heartbeat struct{}

// Hass configures Home Assistant.
type Hass struct{}
