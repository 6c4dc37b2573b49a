//go:build !linux && !darwin

package sandbox

const advice = "run Claw on Linux or macOS, or in WSL with bubblewrap installed"

func backends() []backend { return nil }

func systemPaths() []string { return nil }

func networkPaths() []string { return nil }
