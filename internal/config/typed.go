package config

import "path/filepath"

// Typed is what config.toml alone says: no defaults, nothing that set-up saved, and unchecked.
func Typed(home string) (*Config, error) {
	c := new(Config)
	_, err := read(filepath.Join(home, "config.toml"), c)
	return c, err
}
