package providers

// These let a test give a provider its own HTTP client.
var Build, Discover = build, discover
