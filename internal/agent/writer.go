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
	turn   *gateway.Turn
	before string          // the reply up to this step
	text   strings.Builder // before, and all since
	begun  bool
	space  string // held back until more follows
}

func (r *run) writer() *writer {
	w := &writer{turn: r.turn, before: r.reply.Text}
	w.text.WriteString(w.before)
	if w.before != "" {
		w.space = "\n\n"
	}
	return w
}

func (w *writer) streamed() string { return w.text.String()[len(w.before):] }

// rewind takes back what the chat has been shown of this step.
func (w *writer) rewind() {
	if w.begun {
		w.turn.Emit(chat.Event{Kind: chat.Rewound, Text: w.before})
	}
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
