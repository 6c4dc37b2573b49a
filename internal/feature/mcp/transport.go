package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"claw/internal/process"
)

// transport starts the server's program, if it has one. stop ends that.
func (s *server) transport(stderr io.Writer) (transport sdk.Transport, stop func(), err error) {
	if s.URL != "" {
		return &sdk.StreamableClientTransport{Endpoint: s.URL, HTTPClient: &http.Client{Transport: s}, DisableStandaloneSSE: true}, func() {}, nil
	}
	cmd := exec.Command(s.Command[0], s.Command[1:]...)
	cmd.Env, cmd.Stderr = process.Environment(s.List()...), stderr
	tree, in, out, err := process.StartPiped(context.Background(), cmd)
	if err != nil {
		return nil, nil, err
	}
	return &sdk.IOTransport{Reader: messagesOnly(out, stderr), Writer: in}, func() {
		_ = in.Close()
		tree.Stop(grace / 2)
		_ = out.Close()
	}, nil
}

// messagesOnly sets aside what a server prints among its messages, at which the library would end the session.
func messagesOnly(out io.Reader, rest io.Writer) io.ReadCloser {
	// A server may log these requests as it gets them. It would log a refusal too, which would pass for its answer.
	ownMethods := []string{"server/discover", "initialize", "tools/list", "tools/call"}
	reader, messages := io.Pipe()
	take := func(object []byte) bool {
		var m struct{ JSONRPC, Method string }
		if json.Unmarshal(object, &m) != nil || m.JSONRPC != "2.0" || slices.Contains(ownMethods, m.Method) {
			return false
		}
		_, _ = fmt.Fprintf(messages, "%s\n", object) // nobody listens once the session has ended
		return true
	}
	noise := func(line []byte) { fmt.Fprintf(rest, "%s\n", line) }
	go func() { _ = messages.CloseWithError(process.ReadMessages(out, maxLine, take, noise)) }()
	return reader
}

// RoundTrip adds the owner's headers, but not where a redirect leads elsewhere.
func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	if own, err := url.Parse(s.URL); err == nil && own.Scheme == r.URL.Scheme && own.Host == r.URL.Host {
		r = r.Clone(r.Context())
		for name, value := range s.Headers {
			r.Header.Set(name, value)
		}
		if s.Token != "" {
			r.Header.Set("Authorization", "Bearer "+s.Token)
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}
