// Package console is the plain chat on standard input and output: one message a line in, replies out.
package console

import (
	"bufio"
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

	lines, frames, failed := make(chan string), make(chan protocol.Frame), make(chan error, 1)
	go readLines(ctx, c.In, lines)
	go func() {
		for {
			frame, err := conversation.Next(ctx)
			if err != nil {
				failed <- err
				return
			}
			select {
			case frames <- frame:
			case <-ctx.Done():
			}
		}
	}()

	c.prompt()
	asking := false
	for waiting := map[string]bool{}; lines != nil || len(waiting) > 0; {
		input := lines
		if !c.Interactive && len(waiting) > 0 && !asking {
			input = nil
		}
		select {
		case line, ok := <-input:
			if asking = false; !ok {
				lines = nil
			} else if strings.TrimSpace(line) == "" {
				c.prompt()
			} else if id, err := conversation.Send(line); err != nil {
				fmt.Fprintln(c.Errors, err)
			} else {
				waiting[id] = true
			}
		case frame := <-frames:
			c.show(frame)
			asking = asking || len(frame.Buttons) > 0
			if frame.Ends() {
				delete(waiting, frame.ID)
			}
			if len(waiting) == 0 && (frame.Ends() || frame.Type == protocol.Log) {
				c.prompt()
			}
		case err := <-failed:
			if errors.Is(err, client.ErrEnded) || ctx.Err() != nil {
				return nil
			}
			return err
		}
	}
	return nil
}

// readLines cuts a line off just past the size limit, so that it is refused without being held whole.
func readLines(ctx context.Context, in io.Reader, lines chan<- string) {
	defer close(lines)
	reader := bufio.NewReaderSize(in, chat.MaxText+16)
	for err := error(nil); err == nil; {
		var line []byte
		line, err = reader.ReadSlice('\n')
		message := strings.TrimRight(text.Decode(line), "\r\n")
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = reader.ReadSlice('\n')
		}
		select {
		case lines <- message:
		case <-ctx.Done():
			return
		}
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
		if c.line(frame.Message); frame.File != nil {
			c.line("[File: " + frame.File.Path + ", in the workspace]")
		}
	case protocol.Complete, protocol.Error:
		c.line(frame.Message)
		c.typed = chat.Typewriter{}
	}
}
