package cli

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/text"
)

type sendCommand struct {
	Message    []string `arg:"" optional:"" help:"The message; standard input if it is missing or \"-\"."`
	SessionID  string   `help:"Continue this session." xor:"session"`
	NewSession bool     `help:"Start a new session." xor:"session"`
}

// An event is a line of NDJSON output.
type event struct {
	Event string `json:"event"`
	protocol.Frame
}

func (c sendCommand) Run(e *env) error {
	err := c.send(e)
	if err == nil || errors.As(err, new(exitCode)) {
		return err
	}
	failure := protocol.Frame{Type: protocol.Error, Code: "CLI_ERROR", Message: err.Error()}
	if problem, ok := errors.AsType[*protocol.Problem](err); ok && problem.Status == http.StatusUnauthorized || errors.Is(err, client.ErrNotAuthenticated) {
		failure.Code = "AUTH_REQUIRED"
	}
	return printFrame(failure)
}

func (c sendCommand) send(e *env) error {
	message := strings.Join(c.Message, " ")
	if len(c.Message) == 0 || message == "-" {
		input, err := io.ReadAll(io.LimitReader(os.Stdin, 4*chat.MaxText))
		if err != nil {
			return err
		}
		message = strings.TrimSpace(text.Decode(input))
	}
	gateway, err := client.New(e.home)
	if err != nil {
		return err
	}
	query := url.Values{"session_id": {c.SessionID}}
	if c.NewSession {
		query.Set("new_session", "1")
	}
	conversation, err := gateway.Chat(e.ctx, query)
	if err != nil {
		return err
	}
	defer conversation.Close()
	if _, err := conversation.Send(message); err != nil {
		return err
	}
	frame := protocol.Frame{Type: protocol.Connected, SessionID: conversation.SessionID}
	for err == nil {
		if err = printFrame(frame); err != nil || frame.Ends() {
			break
		}
		frame, err = conversation.Next(e.ctx)
	}
	return err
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
