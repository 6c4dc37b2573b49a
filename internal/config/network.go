package config

import (
	"cmp"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"
)

// TCP configures the line-based TCP channel.
type TCP struct {
	Bind           string `toml:"bind"`
	Port           int    `toml:"port"`
	MaxConnections int    `toml:"max_connections"`
	TLSCert        string `toml:"tls_cert"`
	TLSKey         string `toml:"tls_key"`
}

func (t *TCP) defaults() { t.Bind, t.Port, t.MaxConnections = "127.0.0.1", 8080, 4096 }

func (t *TCP) check() error {
	if t.Port < 1 || t.Port > 65535 {
		return badKey("port", "must be between 1 and 65535")
	}
	t.Bind = strings.Trim(t.Bind, "[]")
	if t.Bind == "" || strings.Count(t.Bind, ":") == 1 {
		return badKey("bind", "must be an address without a port, such as \"127.0.0.1\", or \"0.0.0.0\" for every network")
	}
	return cmp.Or(positive("max_connections", t.MaxConnections), keyPair(t.TLSCert, t.TLSKey))
}

// MQTT configures the MQTT channel.
type MQTT struct {
	Broker        string `toml:"broker"`
	Username      string `toml:"username"`
	Password      string `toml:"password"`
	PasswordEnv   string `toml:"password_env"`
	ClientID      string `toml:"client_id"`
	TopicCommand  string `toml:"topic_command"`
	TopicResponse string `toml:"topic_response"`
	TopicAlert    string `toml:"topic_alert"`
	TLSCA         string `toml:"tls_ca"`
	TLSCert       string `toml:"tls_cert"`
	TLSKey        string `toml:"tls_key"`
}

func (m *MQTT) defaults() {
	m.Broker, m.TopicCommand, m.TopicResponse, m.TopicAlert = "mqtt://localhost:1883", "claw/command", "claw/response", "claw/alert"
}

func (m *MQTT) check() error {
	if err := cmp.Or(m.checkBroker(), pemFile("tls_ca", m.TLSCA), keyPair(m.TLSCert, m.TLSKey)); err != nil {
		return err
	}
	for _, t := range []struct {
		key   string
		topic *string
	}{{"topic_command", &m.TopicCommand}, {"topic_response", &m.TopicResponse}, {"topic_alert", &m.TopicAlert}} {
		topic := strings.TrimRight(*t.topic, "/")
		if *t.topic = topic; topic == "" || strings.ContainsAny(topic, "+#") || strings.ContainsFunc(topic, unicode.IsControl) {
			return badKey(t.key, "must be one topic, without + or #")
		}
		if t.topic != &m.TopicCommand && strings.HasPrefix(topic+"/", m.TopicCommand+"/") {
			return badKey(t.key, "must not be topic_command or lie below it, or Claw would read its own words as commands")
		}
	}
	if strings.HasPrefix(m.TopicCommand, m.TopicResponse+"/") {
		return badKey("topic_command", "must not lie below topic_response, or Claw would read its own words as commands")
	}
	return nil
}

// checkBroker adds the scheme's port, and moves a login out of the address, which errors may quote.
func (m *MQTT) checkBroker() error {
	ports := map[string]string{"mqtt": "1883", "tcp": "1883", "mqtts": "8883", "ssl": "8883", "ws": "80", "wss": "443"}
	u, err := url.Parse(m.Broker)
	if err != nil || ports[u.Scheme] == "" || u.Hostname() == "" {
		return badKey("broker", "must be an address such as \"mqtt://localhost:1883\", with mqtt, mqtts, ws or wss")
	}
	if plain := u.Scheme == "mqtt" || u.Scheme == "tcp" || u.Scheme == "ws"; plain && m.TLSCA+m.TLSCert != "" {
		return badKey("broker", "must start with mqtts:// or wss:// for the TLS files to be used")
	}
	password, _ := u.User.Password()
	m.Username, m.Password = cmp.Or(m.Username, u.User.Username()), cmp.Or(m.Password, password)
	if m.Password != "" && m.Username == "" {
		return badKey("password", "needs a username")
	}
	u.User, u.Host = nil, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), ports[u.Scheme]))
	m.Broker = u.String()
	return nil
}

func keyPair(cert, key string) error {
	if cert != "" && key == "" {
		return badKey("tls_cert", "needs tls_key as well")
	} else if cert == "" && key != "" {
		return badKey("tls_key", "needs tls_cert as well")
	}
	return cmp.Or(pemFile("tls_cert", cert), pemFile("tls_key", key))
}

func pemFile(key, path string) error {
	if path != "" && !filepath.IsAbs(path) {
		return badKey(key, "%q is not an absolute path", path)
	}
	return nil
}
