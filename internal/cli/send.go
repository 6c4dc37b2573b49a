package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/text"
)

// chatFlags are those of send and connect.
type chatFlags struct {
	SessionID  string `help:"Continue this session, or start it; else the last used." xor:"session" placeholder:"ID"`
	NewSession bool   `help:"Start a new session." xor:"session"`
	Timeout    uint32 `help:"Stop waiting after this many milliseconds. The agent goes on." placeholder:"MS"`
}

var errTimeout = errors.New("no answer within the time-out; it will be printed with the session's next message")

// converse opens a chat with a query, runs talk on it, and prints any failure as an event.
func (f chatFlags) converse(e *env, query url.Values, talk func(context.Context, *client.Chat) error) error {
	ctx := e.ctx
	if f.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(f.Timeout)*time.Millisecond, errTimeout)
		defer cancel()
	}
	conversation, err := f.open(ctx, e.home, query)
	if err != nil {
		return failChat(err)
	}
	defer conversation.Close()
	_ = client.RememberSession(e.home, conversation.SessionID) // a home that cannot be written must not cost the answer
	if err := emitFrame(protocol.Frame{Type: protocol.Connected, SessionID: conversation.SessionID}); err != nil {
		return err
	}
	return failChat(talk(ctx, conversation))
}

func (f chatFlags) open(ctx context.Context, home string, query url.Values) (*client.Chat, error) {
	query.Set("session_id", f.SessionID)
	if f.NewSession {
		query.Set("new_session", "1")
	}
	gateway, err := client.New(home)
	if err != nil {
		return nil, err
	}
	conversation, err := gateway.Chat(ctx, query)
	absent := errors.As(err, new(*client.Unreachable)) || client.Status(err) == http.StatusUnauthorized
	if absent && !gateway.Chosen() { // it may be starting, as after `claw serve &`
		if started, err := awaitGateway(ctx, home, gateway.Beacon, time.Second); err == nil {
			return started.Chat(ctx, query)
		}
	}
	return conversation, err
}

type sendCommand struct {
	Message []string `arg:"" optional:"" help:"The message; standard input if it is missing or \"-\"."`
	chatFlags
}

func (c sendCommand) Run(e *env) error {
	message := strings.Join(c.Message, " ")
	if len(c.Message) == 0 || message == "-" {
		if interactive() {
			fmt.Fprintln(os.Stderr, "Type the message, then Ctrl-D.")
		}
		input, err := io.ReadAll(io.LimitReader(stdin(e.ctx), 4*chat.MaxText)) // still too large once UTF-16 is decoded
		if err != nil {
			return failChat(err)
		}
		message = text.Decode(input)
	}
	return c.converse(e, url.Values{"once": {"1"}}, func(ctx context.Context, conversation *client.Chat) error {
		if _, err := conversation.Send(strings.TrimSpace(message)); err != nil {
			return err
		}
		return printAnswer(ctx, conversation)
	})
}

// printAnswer prints frames until one ends a message.
func printAnswer(ctx context.Context, conversation *client.Chat) error {
	for {
		frame, err := conversation.Next(ctx)
		if err != nil {
			return err
		}
		if frame.Type == protocol.Error {
			return failWith(exitCodeFor(frame.Code), frame.Code, errors.New(frame.Message))
		}
		if err := emitFrame(frame); err != nil || frame.Ends() {
			return err
		}
	}
}

// stdin is standard input, on which a read gives up when ctx ends.
func stdin(ctx context.Context) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(writer, os.Stdin)
		writer.CloseWithError(err)
	}()
	return reader
}

type sessionsCommand struct {
	Clear bool `help:"Forget them. The conversations stay on the gateway."`
}

func (c sessionsCommand) Run(e *env) error {
	if c.Clear {
		return report(map[string]bool{"cleared": true}, client.ForgetSessions(e.home))
	}
	return report(client.ReadSessions(e.home))
}
