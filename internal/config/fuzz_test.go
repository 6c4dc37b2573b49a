package config

import (
	"strings"
	"testing"
)

func FuzzLoad(f *testing.F) {
	f.Add("[providers.a]\napi = \"openai\"\nmodel = \"m\"\n[models]\nchain = [\"a\"]\n[channels]\nactive = [\"tcp\"]\ntcp = {port = 1}\n[heartbeat]\nactive_hours = \"8-22\"\n")
	f.Add("[[limits]]\n\"a.b\" = [\n1,\n]\n[skills.x]\nfor = 1\n[plans.pro]\ndaily_usd = 1e3")
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		c, err := load(t, home, content)
		if err != nil && !strings.Contains(err.Error(), "config.toml") || err == nil && c.Limits.StepsPerTurn < 1 {
			t.Fatalf("got %v", err)
		}
	})
}
