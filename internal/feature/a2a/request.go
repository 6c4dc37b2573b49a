package a2a

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"claw/internal/action"
	"claw/internal/text"
)

const maxTimeout = 24 * 60 * 60 // seconds

// A request is the tool's arguments, and what the command's words come to.
type request struct {
	Action  string `json:"action" enum:"status,peers,tasks,pair,ping,submit,resume,cancel"`
	Filter  string `json:"filter,omitempty"`
	Peer    string `json:"peer,omitempty"`
	Message string `json:"message,omitempty"`
	File    string `json:"file,omitempty"`
	TaskID  string `json:"taskId,omitempty"`
	Timeout int    `json:"timeoutSeconds,omitempty"`

	// repeatable marks the submit command, which the gateway runs again after a crash.
	repeatable bool
}

// usages has the form of each subcommand.
func usages() map[string]string {
	return map[string]string{
		"status":  "",
		"peers":   "[FILTER]",
		"tasks":   "[FILTER] [peer PEER]",
		"pair":    "",
		"ping":    "PEER",
		"submit":  "PEER [--file PATH] [--timeout SECONDS] MESSAGE",
		"resume":  "PEER TASK [--timeout SECONDS] [MESSAGE]",
		"cancel":  "PEER TASK",
		"trust":   "ALIAS PAYLOAD, or ALIAS URL [TOKEN]",
		"untrust": "ALIAS",
		"token":   "ALIAS",
		"grant":   "ALIAS guest|member",
	}
}

func (r *request) is(actions ...string) bool { return slices.Contains(actions, r.Action) }

func (r *request) filters() []string {
	if r.is("peers") {
		return []string{"all", "connected", "trusted", "authorized", "discovered", "relayed", "disconnected"}
	}
	return []string{"all", "active", "resumable", "failed", "inbound", "outbound"}
}

// Check implements action.Checker.
func (r *request) Check() error {
	r.Filter = cmp.Or(strings.ToLower(strings.TrimSpace(r.Filter)), "all")
	r.Message = strings.TrimSpace(r.Message)
	missing := func(what string) error {
		return fmt.Errorf("%s is required: %s %s", what, r.Action, usages()[r.Action])
	}
	switch {
	case r.is("peers", "tasks") && !slices.Contains(r.filters(), r.Filter):
		return fmt.Errorf("unknown filter %q; the filters for %s are: %s", text.Line(r.Filter, 40), r.Action, strings.Join(r.filters(), ", "))
	case r.Peer == "" && !r.is("status", "peers", "tasks", "pair"):
		return missing("peer")
	case r.TaskID == "" && r.is("resume", "cancel"):
		return missing("taskId")
	case r.Message == "" && r.is("trust"):
		return missing("a payload or a URL")
	case r.Message == "" && (r.is("submit") || r.File != ""):
		return missing("message")
	case r.Timeout < 0 || r.Timeout > maxTimeout:
		return fmt.Errorf("the timeout must be from 1 to %d seconds", maxTimeout)
	}
	return nil
}

// A command is /a2a as typed.
type command struct{ request }

// Parse implements action.Parser.
func (c *command) Parse(words *action.Words) error {
	subcommand, err := words.Next()
	if err != nil {
		return err
	}
	c.Action = cmp.Or(strings.ToLower(subcommand), "status")
	switch _, known := usages()[c.Action]; {
	case !known:
		return fmt.Errorf("unknown subcommand %q", text.Line(c.Action, 40))
	case c.is("status", "pair"):
		return nil
	case c.is("peers", "tasks"):
		return c.parseFilter(words)
	}
	c.Peer, err = words.Next()
	if err == nil && c.is("resume", "cancel") {
		c.TaskID, err = words.Next()
	}
	if err == nil {
		err = c.parseFlags(words)
	}
	if c.is("submit", "resume") {
		c.Message = words.Rest()
	}
	for err == nil && c.is("trust", "grant") && !words.Done() { // word by word, which drops quotes
		var word string
		word, err = words.Next()
		c.Message += word + " "
	}
	return err
}

func (c *command) parseFilter(words *action.Words) (err error) {
	for err == nil && !words.Done() {
		var word string
		word, err = words.Next()
		switch word = strings.ToLower(word); {
		case word == "list" || err != nil:
		case word == "peer" && c.is("tasks") && !words.Done():
			c.Peer, err = words.Next()
		case c.Filter == "":
			c.Filter = word
		default:
			err = fmt.Errorf("unexpected %q", text.Line(word, 40))
		}
	}
	return err
}

// parseFlags stops at any flag but its own, since a message may begin with one.
func (c *command) parseFlags(words *action.Words) (err error) {
	for err == nil {
		ahead := *words
		switch flag, _ := ahead.Flag(); {
		case flag == "file" && c.is("submit", "resume"):
			c.File, err = ahead.Next()
		case flag == "timeout":
			seconds, _ := ahead.Next() // a word that is broken is no number either
			if c.Timeout, _ = strconv.Atoi(seconds); c.Timeout <= 0 {
				err = errors.New("--timeout takes a number of seconds")
			}
		default:
			return nil
		}
		*words = ahead
	}
	return err
}

// Refine implements action.Refiner.
func (c *command) Refine(spec *action.Spec) {
	if c.is("trust", "untrust", "token", "grant") { // these stay out of the queue, which would store a token
		spec.Permission, spec.Private = mayTrust(), true
	} else if c.Message != "" {
		spec.Mode, spec.Repeatable = action.Queued, c.is("submit")
	}
}
