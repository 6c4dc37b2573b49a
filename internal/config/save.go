package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"claw/internal/disk"
)

// SavedName holds the answers given in set-up, so that Claw never writes to config.toml.
const SavedName = "setup.toml"

// Save keeps settings, given by dotted key, for the next Load.
func Save(home string, settings map[string]any) error {
	path := filepath.Join(home, SavedName)
	saved := map[string]any{}
	if _, err := read(path, &saved); err != nil {
		return err
	}
	for key, value := range settings {
		table, parts := saved, strings.Split(key, ".")
		for _, name := range parts[:len(parts)-1] {
			inner, ok := table[name].(map[string]any)
			if !ok {
				inner = map[string]any{}
				table[name] = inner
			}
			table = inner
		}
		table[parts[len(parts)-1]] = value
	}
	content, err := toml.Marshal(saved)
	if err != nil {
		return err
	}
	return disk.WriteFile(path, append([]byte("# Written by Claw's set-up. What you put in config.toml wins over this file.\n\n"), content...))
}

// Activate adds a channel to those that set-up has turned on. What config.toml lists is
// not copied, so taking a channel out of that file still turns it off.
func Activate(home, channel string) error {
	var saved Config
	saved.Channels.defaults()
	if _, err := read(filepath.Join(home, SavedName), &saved); err != nil || slices.Contains(saved.Channels.Active, channel) {
		return err
	}
	return Save(home, map[string]any{"channels.active": append(saved.Channels.Active, channel)})
}
