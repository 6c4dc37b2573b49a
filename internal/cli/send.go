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

// converse opens a chat, runs talk on it, and prints any failure as an event.
func (f chatFlags) converse(e *env, talk func(context.Context, *client.Chat) error) error {
	ctx, cancel := e.ctx, context.CancelFunc(func() {})
	if f.Timeout > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(f.Timeout)*time.Millisecond, errTimeout)
	}
	defer cancel()
	conversation, err := f.open(ctx, e.home)
	if err == nil {
		defer conversation.Close()
		_ = client.RememberSession(e.home, conversation.SessionID) // a home that cannot be written must not cost the answer
		if err = printFrame(protocol.Frame{Type: protocol.Connected, SessionID: conversation.SessionID}); err == nil {
			err = talk(ctx, conversation)
		}
	}
	if err == nil || errors.As(err, new(exitCode)) {
		return err
	}
	return failChat(err)
}

func (f chatFlags) open(ctx context.Context, home string) (*client.Chat, error) {
	gateway, err := client.New(home)
	if err != nil {
		return nil, err
	}
	query := url.Values{"session_id": {f.SessionID}}
	if f.NewSession {
		query.Set("new_session", "1")
	}
	return gateway.Chat(ctx, query)
}

func failChat(err error) error {
	failure := protocol.Frame{Type: protocol.Error, Code: "CLI_ERROR", Message: err.Error()}
	if client.Status(err) == http.StatusUnauthorized {
		failure.Code = codeOf(err)
	} else if errors.Is(err, errTimeout) {
		failure.Code = "TIMEOUT"
	}
	return printFrame(failure)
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
		input, err := io.ReadAll(io.LimitReader(stdin(e.ctx), 4*chat.MaxText))
		if err != nil {
			return failChat(err)
		}
		message = text.Decode(input)
	}
	return c.converse(e, func(ctx context.Context, conversation *client.Chat) error {
		_, err := conversation.Send(strings.TrimSpace(message))
		for frame := (protocol.Frame{}); err == nil && !frame.Ends(); {
			if frame, err = conversation.Next(ctx); err == nil {
				err = printFrame(frame)
			}
		}
		return err
	})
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

// An event is a line of NDJSON output.
type event struct {
	Event string `json:"event"`
	protocol.Frame
}

// printFrame prints a frame as an event. For an error it returns the exit code.
func printFrame(frame protocol.Frame) error {
	line := event{frame.Type, frame}
	line.Type, line.ID, line.Plain = "", "", false
	switch frame.Type {
	case protocol.Connected:
		line.Event = "session_created"
	case protocol.Text:
		line.Event = "text"
	}
	if err := emit(line); err != nil || frame.Type != protocol.Error {
		return err
	}
	switch frame.Code {
	case "AUTH_REQUIRED", "AUTH_EXPIRED":
		return exitCode(2)
	case string(chat.OverSpent):
		return exitCode(4)
	}
	return exitCode(1)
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
