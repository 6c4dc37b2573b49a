package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Heartbeat configures the periodic check.
type Heartbeat struct {
	Every       Duration `toml:"every"` // 0 turns it off
	ActiveHours Hours    `toml:"active_hours"`
}

func (h *Heartbeat) defaults() { h.Every = Duration{30 * time.Minute} }

func (h *Heartbeat) check() error {
	if h.Every.Duration > 0 && h.Every.Duration < time.Second/10 {
		return badKey("every", "must be at least \"100ms\", or \"0\" for never")
	}
	return nil
}

// Hours is a part of each day, written like "08:00-22:00". It may pass midnight. The zero value is the whole day.
type Hours struct{ From, To int } // minutes after midnight

// UnmarshalText reads two times of day.
func (h *Hours) UnmarshalText(text []byte) error {
	if *h = (Hours{}); len(text) == 0 {
		return nil
	}
	from, to, _ := strings.Cut(strings.NewReplacer(" ", "", "–", "-", "24:00", "00:00").Replace(string(text)), "-")
	start, errFrom := time.Parse("15:04", from)
	end, errTo := time.Parse("15:04", to)
	if cmp.Or(errFrom, errTo) != nil {
		return fmt.Errorf("%q is not a range such as \"08:00-22:00\"", text)
	}
	h.From, h.To = start.Hour()*60+start.Minute(), end.Hour()*60+end.Minute()
	return nil
}

// Next returns the first instant within the hours from t on, in t's zone.
func (h Hours) Next(t time.Time) time.Time {
	const day = 24 * 60
	for h.From != h.To && (t.Hour()*60+t.Minute()-h.From+day)%day >= (h.To-h.From+day)%day {
		t = t.Truncate(time.Minute).Add(time.Minute) // by steps, which daylight saving cannot confuse
	}
	return t
}

// Hass configures Home Assistant.
type Hass struct {
	URL      string `toml:"url"`
	Token    string `toml:"token"`
	TokenEnv string `toml:"token_env"`
}

func (h *Hass) check() error {
	if h.URL != "" && h.Token == "" {
		return badKey("url", "needs a token too: make a long-lived access token in your Home Assistant profile")
	}
	if h.Token != "" {
		h.URL = cmp.Or(h.URL, "http://homeassistant.local:8123")
	}
	return webURL("url", &h.URL)
}
