package tui

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/text"
)

func (m *model) progress(a *answer, frame protocol.Frame) {
	switch frame.Stage {
	case string(chat.Began):
		m.stale = m.stale || !a.own
	case string(chat.ToolBegan):
		m.settleAll(a)
		a.calls = append(a.calls, protocol.Call{ID: frame.CallID, Tool: frame.Tool, Args: frame.Detail})
	case string(chat.ToolEnded), protocol.ToolFailed:
		call := protocol.Call{Tool: frame.Tool}
		if i := slices.IndexFunc(a.calls, func(c protocol.Call) bool { return c.ID == frame.CallID }); i >= 0 {
			call = a.calls[i]
			a.calls = slices.Delete(a.calls, i, i+1)
		}
		call.Ended, call.Failed, call.Result = true, frame.Stage == protocol.ToolFailed, frame.Detail
		m.printCall(call)
		m.stale = true
	}
}

func (m *model) printCall(call protocol.Call) {
	s := &m.screen
	mark := s.paint(green, "✓")
	if call.Failed || !call.Ended {
		mark = s.paint(red, "✗")
	}
	lines := []string{m.callLine(mark, call)}
	if result := text.Line(call.Result, 500); result != "" {
		lines = append(lines, "  "+s.paint(faint, ansi.Truncate(result, s.markup(2).Columns, "…")))
	}
	s.printCompact(lines...)
}

func (m *model) callLine(mark string, call protocol.Call) string {
	line := mark + " " + m.screen.paint(bold, text.Line(call.Tool, 64)) + " " + text.Line(values(call.Args), 500)
	return ansi.Truncate(line, m.screen.markup(0).Columns, "…")
}

// values lists what the fields of a JSON object hold, as far as it goes: long arguments come cut off.
func values(object string) string {
	fields := json.NewDecoder(strings.NewReader(object))
	fields.UseNumber()
	if _, err := fields.Token(); err != nil { // the opening brace
		return ""
	}
	var found []string
	for fields.More() {
		var value any
		if _, err := fields.Token(); err != nil || fields.Decode(&value) != nil { // the name, then its value
			return cmp.Or(strings.Join(found, " · "), object)
		}
		found = append(found, fmt.Sprint(value))
	}
	return strings.Join(found, " · ")
}
