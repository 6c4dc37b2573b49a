package cli

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"strings"

	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/text"
)

type connectCommand struct{ chatFlags }

func (c connectCommand) Run(e *env) error {
	return c.converse(e, url.Values{}, func(ctx context.Context, conversation *client.Chat) error {
		err := (&relay{conversation: conversation, open: map[string]bool{}}).run(ctx)
		if e.ctx.Err() != nil || errors.Is(err, client.ErrEnded) {
			return nil
		}
		return err
	})
}

// A relay sends the lines of standard input, and prints what comes back.
type relay struct {
	conversation *client.Chat
	open         map[string]bool // the ids of the messages that have not ended
}

// run returns once the input and each of its messages have ended.
func (r *relay) run(ctx context.Context) error {
	lines := text.Lines(ctx, os.Stdin, protocol.MaxRequest)
	frames, failed := r.conversation.Frames(ctx)
	err := emitFrame(protocol.Frame{Type: "ready"})
	for err == nil && (lines != nil || len(r.open) > 0) {
		select {
		case err = <-failed:
		case frame := <-frames:
			if frame.Ends() {
				delete(r.open, frame.ID)
			}
			err = emitFrame(frame)
		case line, more := <-lines:
			if more {
				err = r.obey(line)
			} else {
				lines = nil
			}
		}
	}
	return err
}

// obey acts on a line of input. A bad line is no error: it gets an event, and the stream goes on.
func (r *relay) obey(line text.Input) error {
	switch {
	case errors.Is(line.Err, text.ErrLongLine):
		return emitError(string(chat.Refused), chat.ErrTooLarge.Error())
	case line.Err != nil || strings.TrimSpace(line.Text) == "":
		return line.Err
	}
	var request struct{ Action, Content string }
	if err := json.Unmarshal([]byte(line.Text), &request); err != nil {
		return emitError("INVALID_JSON", `Each line must be a JSON object such as {"action":"message","content":"hello"}: `+err.Error())
	}
	switch {
	case strings.EqualFold(request.Action, "stop"):
		r.conversation.Stop()
		return emitFrame(protocol.Frame{Type: "stopped"})
	case !strings.EqualFold(request.Action, "message") || request.Content == "":
		return emitError("UNKNOWN_ACTION", `The action must be "message", with content, or "stop".`)
	}
	id, err := r.conversation.Send(request.Content)
	if err != nil {
		return emitError(string(chat.Refused), err.Error())
	}
	r.open[id] = true
	return nil
}
