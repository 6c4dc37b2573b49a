package agent

import (
	"strings"

	"claw/internal/chat"
	"claw/internal/gateway"
)

// say adds a paragraph of Claw's own to the reply.
func (r *run) say(paragraph string) {
	w := r.writer()
	w.write(paragraph)
	r.reply.Text = w.text.String()
}

// A writer streams one step's text as a further paragraph of the reply, with no space around it.
type writer struct {
	turn  *gateway.Turn
	text  strings.Builder
	begun bool
	space string // held back until more follows
}

func (r *run) writer() *writer {
	w := &writer{turn: r.turn}
	if w.text.WriteString(r.reply.Text); r.reply.Text != "" {
		w.space = "\n\n"
	}
	return w
}

func (w *writer) write(piece string) {
	const blank = " \t\r\n"
	if !w.begun {
		piece = strings.TrimLeft(piece, blank)
	}
	visible := strings.TrimRight(piece, blank)
	if visible != "" {
		w.turn.Emit(chat.Event{Kind: chat.Wrote, Text: w.space + visible})
		w.text.WriteString(w.space)
		w.text.WriteString(visible)
		w.begun, w.space = true, ""
	}
	w.space += piece[len(visible):]
}
