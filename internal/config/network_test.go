package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func loadChannels(t *testing.T, content string) (*Config, error) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "config.toml"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(home)
}

func TestSectionsOfTheFourChannelsLoad(t *testing.T) {
	c, err := loadChannels(t, `[channels]
active = ["cli", "tcp", "telegram", "mqtt"]

[channels.tcp]
port = 8080
bind = "0.0.0.0"

[channels.telegram]
bot_token = "123456789:ABCdefGHIjklMNOpqrsTUVwxyz"  # From @BotFather

[channels.mqtt]
broker = "mqtt://localhost:1883"
topic_command = "oneclaw/command"
topic_response = "oneclaw/response"
`)
	if err != nil || c.Channels.TCP.Bind != "0.0.0.0" || c.Channels.MQTT.TopicCommand != "oneclaw/command" || c.Channels.MQTT.TopicAlert != "claw/alert" {
		t.Fatalf("got %+v, %v", c, err)
	}
}

func TestBrokerGetsItsPortAndLosesItsLogin(t *testing.T) {
	c, err := loadChannels(t, "[channels.mqtt]\nbroker = ' MQTTS://ann:p%40ss@example.org '")
	if err != nil {
		t.Fatal(err)
	}
	if m := c.Channels.MQTT; m.Broker != "mqtts://example.org:8883" || m.Username != "ann" || m.Password != "p@ss" {
		t.Fatalf("got %+v", m)
	}
}

func TestBadNetworkSettingsAreRefusedAtTheirLine(t *testing.T) {
	for setting, want := range map[string]string{
		"tcp]\nport = 70000":                       "between 1 and 65535",
		"tcp]\nbind = 'localhost:80'":              "without a port",
		"tcp]\nbind = ''":                          "without a port",
		"tcp]\ntls_cert = '/a.pem'":                "needs tls_key",
		"mqtt]\nbroker = 'localhost:1883'":         "such as",
		"mqtt]\nbroker = 'mqtt://a'\ntls_ca='/a'":  "mqtts://",
		"mqtt]\npassword = 'sesame'":               "needs a username",
		"mqtt]\ntopic_command = 'claw/#'":          "without + or #",
		"mqtt]\ntopic_response = 'claw/command/'":  "its own words",
		"mqtt]\ntopic_alert = 'claw/command/x'":    "its own words",
		"mqtt]\ntopic_command = 'claw/response/x'": "its own words",
	} {
		if _, err := loadChannels(t, "[channels."+setting); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.toml:2") {
			t.Errorf("%q gave %v", setting, err)
		}
	}
}
