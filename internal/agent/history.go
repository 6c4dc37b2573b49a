package agent

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"claw/internal/model"
	"claw/internal/store"
)

// A history is the part of a conversation's log that the model reads: the
// newest summary and all that follows it. One turn at a time uses it.
type history struct {
	conversation string
	version
	edited  int64 // the id of the newest Edit
	summary *Entry
	entries []*Entry

	prefix   string           // the fingerprint that messages were made for
	messages []*model.Message // of the summary and the first entries
}

func loadHistory(r store.Reader, conversation string) (h *history, err error) {
	h = &history{conversation: conversation}
	if h.version, err = readVersion(r, conversation); err != nil || h.last == 0 {
		return h, err
	}
	if h.mark > 0 {
		if h.summary, err = readSummary(r, conversation, func(e *Entry) bool { return e.ID <= h.mark }); err != nil {
			return nil, err
		}
		if h.edited, err = store.One(r, store.Column[int64],
			`SELECT COALESCE(MAX(id), 0) FROM log WHERE conversation = $1 AND `+isMark+` AND kind <> 'summary'`, conversation); err != nil {
			return nil, err
		}
	}
	h.entries, err = readEntries(r, conversation, h.summary, h.last)
	return h, err
}

// prefixFor fingerprints all that comes before the entries in a request with this prompt.
func (h *history) prefixFor(p *prompt) string { return p.fingerprint + strconv.FormatInt(h.mark, 36) }

// view returns the messages of a request with this prompt. Reasoning is signed
// together with all that came before it, so only that of the newest answers,
// which saw the same prompt and marks, is kept.
func (h *history) view(p *prompt) []*model.Message {
	if prefix := h.prefixFor(p); prefix != h.prefix {
		h.prefix, h.messages = prefix, nil
		if h.summary != nil {
			h.messages = append(h.messages, h.summary.forModel(false))
		}
		signed := true
		for _, e := range slices.Backward(h.entries) {
			signed = signed && (e.Kind != Assistant || e.Prefix == prefix)
			e.message = e.forModel(signed)
			if e.ID > 0 && e.ID < h.edited { // a call's own signature lasts until it is refused
				e.message = e.message.WithoutReasoning()
			}
		}
	}
	made := len(h.messages)
	if h.summary != nil {
		made--
	}
	for _, e := range h.entries[made:] {
		if e.message == nil {
			e.message = e.forModel(true)
		}
		h.messages = append(h.messages, e.message)
	}
	return h.messages
}

func (e *Entry) forModel(withReasoning bool) *model.Message {
	m := &model.Message{Role: model.Role(e.Kind), Text: e.Text, Images: e.Images, Calls: e.Calls, Results: e.Results, Origin: e.Origin}
	switch e.Kind {
	case User:
		m.Text = strings.TrimSpace(e.Note + "\n" + cmp.Or(e.Short, e.Text))
	case Summary:
		m.Role, m.Text = model.User, "[Summary of the conversation so far]\n"+e.Text
		if e.Request != "" {
			m.Text += "\n\n[The summary ends in the midst of the work on this message of the user's]\n" + e.Request
		}
	}
	if withReasoning {
		m.Reasoning = e.Reasoning
	}
	return m
}
