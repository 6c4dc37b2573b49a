package config

// WhatsApp configures the WhatsApp companion.
type WhatsApp struct{}
