package config

// TCP configures the line-based TCP channel.
type TCP struct{}

// MQTT configures the MQTT channel.
type MQTT struct{}
