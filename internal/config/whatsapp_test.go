package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestPhoneNumbersAsPeopleWriteThem(t *testing.T) {
	for typed, want := range map[string]string{
		"447700900123": "447700900123", " +44 7700 900123 ": "447700900123", "0044 (0)7700/900.123": "447700900123",
		"\u202a+1 (202) 555\u20110123\u202c": "12025550123", "+1\u00a0202\u00a0555\u00a00123": "12025550123",
		"07700 900123": "", "": "", "+44": "", "44 7700 9001x3": "", "4477009001234567": "",
	} {
		if got, err := PhoneNumber(typed); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v", typed, got, err)
		}
	}
}

func TestActivateLeavesTheOtherChannelsToConfigTOML(t *testing.T) {
	home := t.TempDir()
	path := filepath.Join(home, "config.toml")
	if err := cmp.Or(os.WriteFile(path, []byte("[channels]\nactive = [\"tcp\"]"), 0o600),
		Activate(home, "mqtt"), Activate(home, "whatsapp"), Activate(home, "whatsapp"), os.Remove(path)); err != nil {
		t.Fatal(err)
	}
	if c, err := Load(home); err != nil || !slices.Equal(c.Channels.Active, []string{"cli", "mqtt", "whatsapp"}) {
		t.Fatalf("got %+v, %v", c, err)
	}
}
