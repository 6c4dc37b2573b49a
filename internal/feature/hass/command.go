package hass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"claw/internal/action"
)

type commandArgs struct {
	Action string `json:"action,omitempty" enum:"status,debug,info,subs"`
}

func (h *Home) command(ctx context.Context, call *action.Call, args commandArgs) (any, error) {
	if h.config.URL == "" {
		return notConfigured, nil
	}
	if args.Action == "info" && h.online() { // otherwise the status says why there are no entities to count
		all := h.all()
		return fmt.Sprintf("Home Assistant Entities\n  Total: %d\n  By domain: %s", len(all), cmp.Or(census(all), "none")), nil
	}
	own, err := h.subscriptionsOf(ctx, call)
	if args.Action == "subs" || err != nil {
		return list(own), err
	}
	endpoint, err := url.Parse(h.config.URL)
	if err != nil {
		return nil, err
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	age := time.Since(h.link.since).Round(time.Second)
	state := fmt.Sprintf("disconnected for %s, retrying", age)
	switch {
	case h.socket != nil:
		state = fmt.Sprintf("connected\n  Version: %s\n  Uptime: %s", h.socket.version, age)
	case h.link.lastError == nil:
		state = "connecting"
	case errors.Is(h.link.lastError, errBadToken):
		state = "disconnected, not retrying"
	}
	lines := []string{
		"Home Assistant Status", "State: " + state, "Endpoint: " + endpoint.Redacted(),
		fmt.Sprint("Reconnects: ", max(h.link.connections-1, 0)), fmt.Sprint("Subscriptions: ", len(own)),
	}
	if h.link.lastError != nil {
		lines = append(lines, "Last error: "+h.link.lastError.Error())
	}
	if args.Action == "debug" {
		lines = append(lines, fmt.Sprint("Events received: ", h.link.events))
		if h.watches != nil {
			lines = append(lines, fmt.Sprint("Run by this gateway: ", len(h.watches)))
		}
		for _, s := range own {
			if w := h.watches[s.ID]; w != nil && w.changes != nil {
				lines = append(lines, fmt.Sprintf("Subscription %d reports at %s (changed entities: %d)", w.ID, moment(w.due, call), len(w.changes)))
			}
		}
		for _, seen := range h.link.recent {
			lines = append(lines, moment(seen.at, call)+" "+seen.what)
		}
	}
	return strings.Join(lines, "\n  "), nil
}

func (h *Home) online() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.socket != nil
}
