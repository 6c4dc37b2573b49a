package config

import (
	"path/filepath"
	"slices"
)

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
