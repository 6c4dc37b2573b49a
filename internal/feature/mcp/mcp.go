// Package mcp reaches the tools of MCP servers through one tool of Claw's,
// so that the prompt is the same size and the same bytes whatever they offer.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/text"
)

// A Client holds the configured servers. None is started before it is used.
type Client struct {
	servers []*server
	version string
	confirm func(context.Context, *action.Call, string) error

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// New returns a client. confirm asks for a yes.
func New(cfg config.MCP, version string, confirm func(context.Context, *action.Call, string) error) *Client {
	c := &Client{version: version, confirm: confirm}
	c.life, c.end = context.WithCancel(context.Background())
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		c.servers = append(c.servers, &server{MCPServer: cfg.Servers[name], name: name, client: c})
	}
	return c
}

// Close ends all servers.
func (c *Client) Close() error {
	c.end()
	c.running.Wait()
	return nil
}

// Actions declares /mcp and, if there is a server, the tool.
func (c *Client) Actions() []*action.Action {
	permission := access.Permission{Name: "tools:mcp", Rank: chat.Owner}
	actions := []*action.Action{action.New(action.Spec{
		Name: "mcp", Usage: "[SERVER]", Help: "List the MCP servers, or one's tools", Mode: action.Aside, Permission: permission,
	}, c.command)}
	if len(c.servers) == 0 {
		return actions
	}
	var names []string
	for _, s := range c.servers {
		name := s.name
		if s.Description != "" {
			name += " (" + text.Line(s.Description, 100) + ")"
		}
		names = append(names, name)
	}
	return append(actions, action.New(action.Spec{
		Name: "mcp", Permission: permission, Ordered: true,
		Tool: "Use MCP servers: search for a tool to see its arguments, then call it. Servers: " + strings.Join(names, ", "),
	}, c.tool))
}

type arguments struct {
	Action    string          `json:"action" enum:"search,call"`
	Server    string          `json:"server,omitempty"`
	Query     string          `json:"query,omitempty" help:"keywords; none lists all"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

func (a arguments) Check() error {
	if a.Action == "call" && a.Tool == "" {
		return errors.New("tool is required")
	} else if len(a.Arguments) > 0 && a.Arguments[0] != '{' {
		return errors.New("arguments must be a JSON object")
	}
	return nil
}

func (c *Client) tool(ctx context.Context, call *action.Call, args arguments) (any, error) {
	servers, err := c.named(args.Server)
	switch {
	case err != nil:
		return nil, err
	case args.Action == "search":
		return search(ctx, servers, cmp.Or(args.Query, args.Tool))
	case len(servers) > 1:
		return nil, errors.New("server is required")
	}
	s, params := servers[0], &sdk.CallToolParams{Name: args.Tool}
	if len(args.Arguments) > 0 {
		params.Arguments = args.Arguments
	}
	if call.ByModel && s.asks(args.Tool) {
		if err := c.confirm(ctx, call, fmt.Sprintf("Run %s of %s %s?", args.Tool, s.name, args.Arguments)); err != nil {
			return nil, err
		}
	}
	var result *sdk.CallToolResult
	if err := s.use(ctx, func(ctx context.Context, session *sdk.ClientSession) (err error) {
		result, err = session.CallTool(ctx, params)
		return err
	}); err != nil {
		return nil, err
	}
	shown := render(result)
	if result.IsError {
		return nil, errors.New(shown.Text)
	}
	return shown, nil
}

// asks errs on the side of asking: at another letter case, and at a pattern that is malformed.
func (s *server) asks(tool string) bool {
	// path.Match would not let a star stand for a slash.
	plain := func(name string) string {
		return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "/", "_")
	}
	return slices.ContainsFunc(s.Ask, func(pattern string) bool {
		matched, err := path.Match(plain(pattern), plain(tool))
		return matched || err != nil
	})
}

// named returns one server, or all for "".
func (c *Client) named(name string) ([]*server, error) {
	if name == "" {
		return c.servers, nil
	}
	var names []string
	for _, s := range c.servers {
		if strings.EqualFold(s.name, name) {
			return []*server{s}, nil
		}
		names = append(names, s.name)
	}
	return nil, fmt.Errorf("there is no server %q; the servers are: %s", text.Line(name, 64), strings.Join(names, ", "))
}

func render(result *sdk.CallToolResult) (shown action.Picture) {
	var parts []string
	for _, content := range result.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			parts = append(parts, c.Text)
		case *sdk.ImageContent:
			parts = append(parts, "("+c.MIMEType+")")
			shown.Images = append(shown.Images, c.Data)
		case *sdk.ResourceLink:
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("[%s](%s) %s", c.Name, c.URI, c.Description)))
		case *sdk.EmbeddedResource:
			if c.Resource != nil {
				parts = append(parts, c.Resource.URI+":\n"+cmp.Or(c.Resource.Text, "(not text)"))
			}
		default:
			parts = append(parts, "(content that cannot be shown, such as audio)")
		}
	}
	if len(parts) == 0 && result.StructuredContent != nil {
		parts = append(parts, action.ForModel(result.StructuredContent))
	}
	shown.Text = cmp.Or(strings.Join(parts, "\n"), "(no output)")
	return shown
}

type commandLine struct {
	Server string `json:"server,omitempty"`
}

func (c *Client) command(ctx context.Context, _ *action.Call, line commandLine) (any, error) {
	if len(c.servers) == 0 {
		return "No MCP servers. Add one as [mcp.servers.NAME] in config.toml.", nil
	}
	servers, err := c.named(line.Server)
	if err != nil {
		return nil, err
	} else if line.Server != "" {
		return search(ctx, servers, "")
	}
	lines := []string{fmt.Sprintf("MCP servers (%d):", len(servers))}
	for _, s := range servers {
		lines = append(lines, "  "+s.name+" - "+s.state())
	}
	return strings.Join(lines, "\n"), nil
}
