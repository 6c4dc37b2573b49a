package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"claw/internal/text"
)

// A keyError blames a key, named from the section that was being checked.
type keyError struct{ key, problem string }

func (e *keyError) Error() string { return e.key + ": " + e.problem }

func badKey(key, format string, args ...any) error {
	return &keyError{key, fmt.Sprintf(format, args...)}
}

// oneOf checks a choice, and mends its letter case.
func oneOf(key string, value *string, choices ...string) error {
	if slices.Contains(choices, *value) {
		return nil
	}
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(*value), choice) {
			*value = choice
			return nil
		}
	}
	if len(choices) == 0 {
		return badKey(key, "%q is not defined", *value)
	}
	return badKey(key, "%q is not one of %s", *value, strings.Join(choices, ", "))
}

func positive(key string, n int) error {
	if n < 1 {
		return badKey(key, "must be at least 1")
	}
	return nil
}

// webURL checks an optional http or https address, and drops its last slash.
func webURL(key string, address *string) error {
	if *address != "" && !text.IsWebAddress(*address) {
		return badKey(key, "must start with http:// or https://")
	}
	*address = strings.TrimRight(*address, "/")
	return nil
}

func hasScheme(address string, schemes ...string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Opaque == "" && slices.Contains(schemes, u.Scheme)
}

// A Duration is written like "30m" or "1h30m".
type Duration struct{ time.Duration }

// UnmarshalText leaves a mistake for check to report, which knows the key.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", ""))); err != nil {
		d.Duration = -1
	}
	return nil
}

func (d *Duration) check() error {
	if d.Duration < 0 {
		return errors.New(`must be a duration such as "30m" or "2h"`)
	}
	return nil
}
