package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"claw/internal/text"
)

// Home is the folder that holds everything of one gateway: CLAW_HOME, or ~/.claw.
func Home() (string, error) {
	if home := os.Getenv("CLAW_HOME"); home != "" {
		return filepath.Abs(home)
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("set CLAW_HOME: %w", err)
	}
	return filepath.Join(user, ".claw"), nil
}

// Load reads what Save has kept in a home, then its config.toml, which wins. Both are optional.
func Load(home string) (*Config, error) {
	c := &Config{Home: home}
	root := reflect.ValueOf(c).Elem()
	setDefaults(root)

	saved, err := read(filepath.Join(home, SavedName), c)
	if err != nil {
		return nil, err
	}
	if len(c.Providers) > 0 {
		own, err := Typed(home)
		if err != nil {
			return nil, err
		}
		for name, p := range own.Providers { // a key and its address come from one file
			if cmp.Or(p.API, p.BaseURL, p.APIKey, p.APIKeyEnv) != "" {
				delete(c.Providers, name)
			}
		}
	}
	connected := slices.Clone(c.Channels.Active)
	typed, err := read(filepath.Join(home, "config.toml"), c)
	if err != nil {
		return nil, err
	}
	if saved.line("channels.active") > 0 {
		c.Channels.Active = append(c.Channels.Active, connected...)
	}
	if bad := settle(root, ""); bad != nil {
		if saved.line(bad.key) > 0 && typed.line(bad.key) == 0 {
			return nil, saved.blame(bad)
		}
		return nil, typed.blame(bad)
	}
	return c, nil
}

// Typed is what config.toml alone says: no defaults, nothing that set-up saved, and unchecked.
func Typed(home string) (*Config, error) {
	c := new(Config)
	_, err := read(filepath.Join(home, "config.toml"), c)
	return c, err
}

func read(path string, into any) (file, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return file{}, err
	}
	f := file{path, text.Decode(data)}
	return f, f.decode(into)
}

func setDefaults(v reflect.Value) {
	if section, ok := reflect.TypeAssert[interface{ defaults() }](v.Addr()); ok {
		section.defaults()
	}
	for field, value := range v.Fields() {
		if field.IsExported() && value.Kind() == reflect.Struct {
			setDefaults(value)
		}
	}
}

// settle tidies and checks the value at a key, and all below it.
func settle(v reflect.Value, key string) *keyError {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return settle(v.Elem(), key)
		}
	case reflect.Map:
		for name, value := range v.Seq2() {
			if bad := settle(value, join(key, name.String())); bad != nil {
				return bad
			}
		}
	case reflect.String:
		if v.CanSet() {
			v.SetString(strings.TrimSpace(v.String()))
		}
	case reflect.Int, reflect.Int64:
		if v.Int() < 0 && v.Type() != reflect.TypeFor[time.Duration]() {
			return &keyError{key, "must not be negative"}
		}
	case reflect.Float64:
		if n := v.Float(); !(n >= 0 && n <= 1e9) {
			return &keyError{key, "must be between 0 and 1000000000"}
		}
	case reflect.Struct:
		return settleSection(v, key)
	}
	return nil
}

func settleSection(v reflect.Value, key string) *keyError {
	for field, value := range v.Fields() {
		name := field.Tag.Get("toml")
		if !field.IsExported() || name == "-" {
			continue
		}
		if bad := settle(value, join(key, name)); bad != nil {
			return bad
		}
		if secret, ok := strings.CutSuffix(field.Name, "Env"); ok && secret != "" && value.Kind() == reflect.String && value.String() != "" {
			content := strings.TrimSpace(os.Getenv(value.String()))
			if content == "" {
				return &keyError{join(key, name), "names an environment variable that is not set"}
			}
			v.FieldByName(secret).SetString(content)
		}
	}
	if section, ok := reflect.TypeAssert[interface{ check() error }](v.Addr()); ok {
		if err := section.check(); err != nil {
			if bad, ok := errors.AsType[*keyError](err); ok {
				return &keyError{join(key, bad.key), bad.problem}
			}
			return &keyError{key, err.Error()}
		}
	}
	return nil
}

func join(section, key string) string { return strings.Trim(section+"."+key, ".") }

// Blame places a problem that was found after Load on its key's line of config.toml.
func (c *Config) Blame(key, problem string) error {
	typed, _ := read(filepath.Join(c.Home, "config.toml"), new(Config)) // it has been read before
	return typed.blame(&keyError{key, problem})
}
