package ollama

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"strings"

	"claw/internal/model"
	"claw/internal/model/wire"
)

// MaxWindow is the largest context that Claw asks for unless told otherwise:
// Ollama sets memory aside for all of it, and a model's own maximum may not fit.
const MaxWindow = 16384

// Address reads OLLAMA_HOST as Ollama does. It may lack scheme, host and port.
func Address(host string) string {
	host = strings.TrimRight(strings.Trim(host, " \t\r\n\"'"), "/")
	if strings.Contains(host, "://") {
		return host
	}
	host, path, _ := strings.Cut(host, "/")
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		name = strings.Trim(host, "[]")
	}
	if name == "" || net.ParseIP(name).IsUnspecified() { // where the server listens, which is not where to call
		name = "127.0.0.1"
	}
	return (&url.URL{Scheme: "http", Host: net.JoinHostPort(name, cmp.Or(port, "11434")), Path: path}).String()
}

type card struct {
	Capabilities []string
	Facts        object `json:"model_info"`
}

func show(ctx context.Context, server *wire.Endpoint, name string) (c card, err error) {
	err = server.Call(ctx, "/api/show", object{"model": name}, &c)
	return c, err
}

// Describe asks the server what the model can do.
func (m *Model) Describe(ctx context.Context) (model.Info, error) {
	c, err := show(ctx, m.endpoint, m.endpoint.Model)
	architecture, _ := c.Facts["general.architecture"].(string)
	window, _ := c.Facts[architecture+".context_length"].(float64)
	return model.Info{Window: min(cmp.Or(int(window), MaxWindow), MaxWindow), Vision: slices.Contains(c.Capabilities, "vision")}, err
}

// Choose names the newest installed model that can use tools, else the newest
// that can chat. It is "" if there is none, or no server.
func Choose(ctx context.Context, server *wire.Endpoint) (choice string) {
	var installed struct {
		Models []struct {
			Name   string
			Remote string `json:"remote_host"`
		}
	}
	if server.Call(ctx, "/api/tags", nil, &installed) != nil {
		return ""
	}
	for _, m := range installed.Models {
		if m.Remote != "" { // a cloud model, which nobody should reach by default
			continue
		}
		c, err := show(ctx, server, m.Name)
		if err != nil || !slices.Contains(c.Capabilities, "completion") {
			continue
		}
		if slices.Contains(c.Capabilities, "tools") {
			return m.Name
		}
		choice = cmp.Or(choice, m.Name)
	}
	return choice
}
