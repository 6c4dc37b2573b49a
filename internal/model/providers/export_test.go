package providers

// Build lets a test give a provider its own HTTP client.
var Build = build
