//go:build !linux

package sandbox

// ServeHelper has a job on Linux only.
func ServeHelper() {}
