package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
)

// maxLine leaves room for chat.MaxText with every byte escaped.
const maxLine = 6*chat.MaxText + 1024

type connectCommand struct{ chatFlags }

func (c connectCommand) Run(e *env) error {
	return c.converse(e, func(ctx context.Context, conversation *client.Chat) error {
		err := relay(ctx, conversation)
		if e.ctx.Err() != nil || errors.Is(err, client.ErrEnded) {
			return nil
		}
		return err
	})
}

// relay sends the lines of standard input and prints what comes back, until each message has had its end.
func relay(ctx context.Context, conversation *client.Chat) error {
	frames, lines, failed := make(chan protocol.Frame), make(chan []byte), make(chan error, 2)
	go func() {
		for {
			frame, err := conversation.Next(context.WithoutCancel(ctx))
			if err != nil {
				failed <- err
				return
			}
			frames <- frame
		}
	}()
	go func() {
		if err := readLines(os.Stdin, lines); err != nil {
			failed <- err
		} else {
			close(lines)
		}
	}()

	next, open := protocol.Frame{Type: "ready"}, map[string]bool{}
	for input := lines; ; {
		if next.Type != "" {
			if err := printFrame(next); err != nil && !errors.As(err, new(exitCode)) {
				return err
			}
		}
		if next = (protocol.Frame{}); input == nil && len(open) == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-failed:
			return err
		case next = <-frames:
			if next.Ends() {
				delete(open, next.ID)
			}
		case line, more := <-input:
			if more {
				next = obey(conversation, line, open)
			} else {
				input = nil
			}
		}
	}
}

// readLines passes on each line that is not blank, and nil for one that is too long.
func readLines(input io.Reader, lines chan<- []byte) error {
	reader := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxLine)
	for {
		line, err := reader.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			for lines <- nil; errors.Is(err, bufio.ErrBufferFull); {
				_, err = reader.ReadSlice('\n')
			}
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			lines <- bytes.Clone(line)
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// obey acts on a line of input, notes a message's id in open, and returns the event to print, if any.
func obey(conversation *client.Chat, line []byte, open map[string]bool) protocol.Frame {
	refuse := func(code, message string) protocol.Frame {
		return protocol.Frame{Type: protocol.Error, Code: code, Message: message}
	}
	var request struct{ Action, Content string }
	switch err := json.Unmarshal(line, &request); {
	case line == nil:
		return refuse(string(chat.Refused), fmt.Sprintf("the message is larger than %d KiB; send it as a file", chat.MaxText>>10))
	case err != nil:
		return refuse("INVALID_JSON", `Each line must be a JSON object such as {"action":"message","content":"hello"}: `+err.Error())
	case strings.EqualFold(request.Action, "stop"):
		conversation.Stop()
		return protocol.Frame{Type: "stopped"}
	case !strings.EqualFold(request.Action, "message") || request.Content == "":
		return refuse("UNKNOWN_ACTION", `The action must be "message", with content, or "stop".`)
	}
	id, err := conversation.Send(request.Content)
	if err != nil {
		return refuse(string(chat.Refused), err.Error())
	}
	open[id] = true
	return protocol.Frame{}
}
