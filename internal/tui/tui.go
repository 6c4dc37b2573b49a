// Package tui is the chat on a terminal, as a client of a gateway's API.
//
// What is finished is printed into the terminal's own scrollback, and never touched again. Only the
// foot of the screen is redrawn: the unfinished end of an answer, the editor and the status line.
// Text from the gateway reaches either through markup.Terminal or text.Line, which drop escape sequences.
package tui

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/sync/errgroup"

	"claw/internal/client"
	"claw/internal/protocol"
)

// pastMessages is how many of the conversation's last messages are shown at the start.
const pastMessages = "30"

// Run chats on the process's terminal until the user leaves or ctx ends. The title heads the chat.
func Run(ctx context.Context, gateway *client.Client, title string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var menu protocol.Commands
	var past protocol.Transcript
	var loading errgroup.Group
	loading.Go(func() error { return gateway.Do(ctx, http.MethodGet, "/commands", nil, &menu) })
	loading.Go(func() error { return get(ctx, gateway, "/messages?limit="+pastMessages, &past) })
	if err := loading.Wait(); err != nil {
		return err
	}
	// An answer that ends after the transcript was read waits in the gateway for this connection.
	conversation, err := gateway.Chat(ctx, url.Values{"session_id": {protocol.ConsoleSession}, "follow": {"1"}})
	if err != nil {
		return err
	}
	defer conversation.Close()

	m := newModel(conversation, title, menu.Commands, past, os.Getenv("NO_COLOR") == "")
	m.fetch = func() tea.Msg { return fetchState(ctx, gateway) }
	m.screen.terminal = os.Stdout
	m.screen.refolds = os.Getenv("XTERM_VERSION") == "" && os.Getenv("TERM") != "linux" // these two cut lines off
	program := tea.NewProgram(m, tea.WithoutSignalHandler())
	conversation.OnDrop = func() { program.Send(dropped{}) }
	m.listen = func() tea.Msg {
		for {
			frame, err := conversation.Next(ctx)
			if errors.Is(err, client.ErrEnded) || ctx.Err() != nil {
				return ended{}
			} else if err != nil {
				return ended{err}
			}
			program.Send(frame)
		}
	}
	_, err = program.Run()
	return errors.Join(err, m.err)
}

func get(ctx context.Context, gateway *client.Client, route string, into any) error {
	return gateway.Do(ctx, http.MethodGet, "/sessions/"+protocol.ConsoleSession+route, nil, into)
}

// fetchState reads what the frames do not tell.
func fetchState(ctx context.Context, gateway *client.Client) fetched {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var state fetched
	state.ok = get(ctx, gateway, "/status", &state.status) == nil && get(ctx, gateway, "/messages?limit=1", &state.latest) == nil
	return state
}
