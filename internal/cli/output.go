package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"

	"golang.org/x/term"

	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/text"
)

// exitCode is the error of a command that has said what went wrong itself.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// The exit codes of the client's commands.
const (
	exitFailed    exitCode = 1
	exitSignedOut exitCode = 2
	exitNetwork   exitCode = 3
	exitNoService exitCode = 4 // the gateway is away, or the user is out of credits or storage
	exitNoFile    exitCode = 5
	exitInterrupt exitCode = 130
)

// exitCodeFor is the exit code for the code of an error event.
func exitCodeFor(code string) exitCode {
	switch code {
	case "AUTH_REQUIRED", "AUTH_EXPIRED":
		return exitSignedOut
	case string(chat.OverSpent):
		return exitNoService
	}
	return exitFailed
}

// emit prints a value as one line of JSON.
func emit(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// report prints a value or, in its place, an error.
func report(value any, err error) error {
	if err == nil {
		return emit(value)
	}
	showOnTerminal(err)
	code := exitFailed
	if client.Status(err) == http.StatusUnauthorized {
		code = exitSignedOut
	}
	return cmp.Or(emitKind("code", codeOf(err), facts{"error": err.Error()}), error(code))
}

// facts are the fields of a line of output.
type facts = map[string]any

// emitKind prints an object that has fields, after one more that says what it is, such as "event":"closed".
func emitKind(key, kind string, object any) error {
	fields, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return emit(json.RawMessage(fmt.Appendf(nil, "{%q:%q,%s", key, kind, fields[1:])))
}

// codeOf is the gateway's code for an error, or else the client's.
func codeOf(err error) string {
	if problem, ok := errors.AsType[*protocol.Problem](err); ok && problem.Code != "" {
		return problem.Code
	} else if client.Status(err) == http.StatusUnauthorized {
		return "AUTH_REQUIRED"
	}
	return "CLI_ERROR"
}

// emitFrame prints a frame as an event.
func emitFrame(frame protocol.Frame) error {
	event := frame.Type
	switch frame.Type {
	case protocol.Connected:
		event = "session_created"
	case protocol.Text:
		event = "text"
	}
	frame.Type, frame.ID, frame.Plain = "", "", false
	return emit(struct {
		Event string `json:"event"`
		protocol.Frame
	}{event, frame})
}

func emitError(code, message string) error {
	return emitFrame(protocol.Frame{Type: protocol.Error, Code: code, Message: message})
}

// failWith prints the error event that ends a command, and returns its exit code.
func failWith(exit exitCode, code string, err error) error {
	showOnTerminal(err)
	return cmp.Or(emitError(code, err.Error()), error(exit))
}

// showOnTerminal repeats an error that a filter such as jq would hide.
func showOnTerminal(err error) {
	if isTerminal(os.Stderr) && !isTerminal(os.Stdout) {
		fmt.Fprintln(os.Stderr, "claw:", text.Printable(err.Error()))
	}
}

// failChat is failWith for the error, if any, of a command that holds a socket.
func failChat(err error) error {
	switch {
	case err == nil || errors.As(err, new(exitCode)):
		return err
	case client.Status(err) == http.StatusUnauthorized:
		return failWith(exitSignedOut, codeOf(err), err)
	case errors.Is(err, errTimeout):
		return failWith(exitFailed, "TIMEOUT", err)
	}
	return failWith(exitFailed, "CLI_ERROR", err)
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
