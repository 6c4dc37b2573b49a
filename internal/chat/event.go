package chat

import "strings"

// An Event reports the progress of a turn. Events are not stored and may be
// dropped; the final Reply holds the whole answer.
type Event struct {
	Kind EventKind `json:"kind"`
	// Message is the id of the message that began the turn.
	Message string `json:"message,omitempty"`
	Text    string `json:"text,omitempty"`
	Tool    string `json:"tool,omitempty"`
	CallID  string `json:"call_id,omitempty"`
	Failed  bool   `json:"failed,omitempty"`
}

// An EventKind says what an Event reports.
type EventKind string

// The kinds of event.
const (
	Began     EventKind = "began"
	Wrote     EventKind = "wrote"      // Text is the next piece of the answer
	Rewound   EventKind = "rewound"    // a stream failed: Text is all of the answer that still stands
	Recap     EventKind = "recap"      // for a client that has just come: Text is all of the answer so far
	ToolBegan EventKind = "tool_began" // Text is the arguments
	ToolEnded EventKind = "tool_ended" // Text is the start of the result
)

// A Typewriter follows an answer for a display that cannot take text back,
// and yields only what that display has not shown yet. The zero value is ready.
type Typewriter struct {
	shown []byte
	at    int // how much of shown the answer has reached; less than all after a rewind
}

// Type returns the text to add for an event.
func (t *Typewriter) Type(e Event) string {
	switch e.Kind {
	case Wrote:
		return t.write(e.Text)
	case Rewound:
		t.at = 0
		return t.write(e.Text)
	}
	return ""
}

// Finish returns what is missing of the final text, and gets ready for the next answer.
func (t *Typewriter) Finish(final string) string {
	defer func() { *t = Typewriter{} }()
	t.at = 0
	return t.write(final)
}

func (t *Typewriter) write(text string) string {
	ahead := string(t.shown[t.at:])
	if strings.HasPrefix(ahead, text) {
		t.at += len(text)
		return ""
	}
	fresh, continues := strings.CutPrefix(text, ahead)
	if !continues { // a different answer: go on from the word where the two part
		same := 0
		for ahead[same] == text[same] {
			same++
		}
		whole := string(t.shown[:t.at]) + text
		fresh = "\n" + whole[strings.LastIndexAny(whole[:t.at+same], " \n")+1:]
	}
	t.shown = append(t.shown[:t.at], text...)
	t.at = len(t.shown)
	return fresh
}
