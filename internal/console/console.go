// Package console is the plain chat on standard input and output: one message a line in, replies out.
package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/text"
)

// A Console is a chat on plain streams.
type Console struct {
	In          io.Reader
	Out, Errors io.Writer
	// Interactive shows a prompt and tool activity, and takes a line while the agent works.
	// Otherwise each line waits for the reply to the one before.
	Interactive bool

	waiting map[string]bool // the ids of its messages that have not ended
	asking  bool            // a question waits for the next line
	typed   chat.Typewriter
	writing string // the id of the message whose answer was printed last
	midLine bool
}

// Run chats until the input ends and all of it is answered, or until "exit".
func (c *Console) Run(ctx context.Context, gateway *client.Client) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conversation, err := gateway.Chat(ctx, url.Values{"console": {"1"}, "follow": {"1"}})
	if err != nil {
		return err
	}
	defer conversation.Close()

	lines := text.Lines(ctx, c.In, chat.MaxText)
	frames, failed := conversation.Frames(ctx)
	c.waiting = map[string]bool{}
	c.prompt()
	for lines != nil || len(c.waiting) > 0 {
		input := lines
		if !c.Interactive && len(c.waiting) > 0 && !c.asking {
			input = nil
		}
		select {
		case line, more := <-input:
			if !more {
				lines = nil
			} else if err := c.send(conversation, line); err != nil {
				return err
			}
		case frame := <-frames:
			c.receive(frame)
		case err := <-failed:
			if errors.Is(err, client.ErrEnded) || ctx.Err() != nil {
				return nil
			}
			return err
		}
	}
	return nil
}

// send fails only if the input does.
func (c *Console) send(conversation *client.Chat, line text.Input) error {
	c.asking = false
	switch {
	case errors.Is(line.Err, text.ErrLongLine):
		fmt.Fprintln(c.Errors, chat.ErrTooLarge)
	case line.Err != nil:
		return line.Err
	case strings.TrimSpace(line.Text) == "":
		c.prompt()
	default:
		id, err := conversation.Send(line.Text)
		c.waiting[id] = true
		return err
	}
	return nil
}

func (c *Console) receive(frame protocol.Frame) {
	c.show(frame)
	if len(frame.Buttons) > 0 {
		c.asking = true
	}
	if frame.Ends() {
		delete(c.waiting, frame.ID)
	}
	if len(c.waiting) == 0 && (frame.Ends() || frame.Type == protocol.Log) {
		c.prompt()
	}
}

func (c *Console) prompt() {
	if c.Interactive {
		fmt.Fprint(c.Out, "\r> ")
	}
}

func (c *Console) write(s string) {
	if s = text.Printable(s); s != "" {
		fmt.Fprint(c.Out, s)
		c.midLine = !strings.HasSuffix(s, "\n")
	}
}

// line writes on a line of its own.
func (c *Console) line(s string) {
	if c.midLine {
		c.write("\n")
	}
	if s != "" {
		c.write(s + "\n")
	}
}

func (c *Console) show(frame protocol.Frame) {
	switch frame.Type {
	case protocol.Text:
		if frame.ID != c.writing {
			c.line("")
			c.writing = frame.ID
		}
		c.write(c.typed.Type(chat.Event{Kind: chat.Wrote, Text: frame.Content}))
	case protocol.Warning, protocol.Connected:
		c.write(c.typed.Type(chat.Event{Kind: chat.Rewound, Text: frame.Content}))
	case protocol.Status:
		if c.Interactive && frame.Stage == string(chat.ToolBegan) {
			c.line("[" + frame.Tool + " " + text.Line(frame.Detail, 70) + "]")
		}
	case protocol.Log:
		c.line(chat.Reply{Text: frame.Message, File: frame.File}.InWords())
	case protocol.Complete, protocol.Error:
		c.line(frame.Message)
		c.typed = chat.Typewriter{}
	}
}
