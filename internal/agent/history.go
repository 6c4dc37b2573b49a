package agent

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/hashicorp/golang-lru/v2/simplelru"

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
			`SELECT COALESCE(MAX(id), 0) FROM log WHERE conversation = $1 AND kind IN ('summary', 'edit') AND kind <> 'summary'`, conversation); err != nil {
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
			if e.message = e.forModel(signed); e.ID > 0 && e.ID < h.edited { // a call's own signature lasts until it is refused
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

// A size is a number of tokens: a guess, and a bound that no tokeniser passes.
type size struct{ guess, most int }

func (s size) plus(t size) size { return size{s.guess + t.guess, s.most + t.most} }

func sizeOf(s string) size {
	runes := utf8.RuneCountInString(s)
	wide := min(runes, (len(s)-runes+1)/2) // about the letters of scripts that take a token each
	return size{(runes-wide+3)/4 + wide, len(s)}
}

func (e *Entry) measure() size {
	if e.size.most == 0 {
		const framing, image, largestImage = 16, 1600, 5000
		e.size = sizeOf(e.Note + e.Request).plus(sizeOf(cmp.Or(e.Short, e.Text))).plus(size{framing/2 + len(e.Images)*image, 4*framing + len(e.Reasoning) + len(e.Images)*largestImage})
		for _, c := range e.Calls {
			e.size = e.size.plus(sizeOf(c.Args)).plus(size{framing, 4*framing + len(c.Name) + len(c.ID) + len(c.Opaque)})
		}
		for _, r := range e.Results {
			e.size = e.size.plus(sizeOf(r.Text)).plus(size{framing, 4*framing + len(r.CallID)})
		}
	}
	return e.size
}

// tokens sizes the next request, starting from the last count that its provider reported, where that still holds.
func (h *history) tokens(p *prompt, origin string) size {
	prefix := h.prefixFor(p)
	var total size
	for _, e := range slices.Backward(h.entries) {
		if e.Tokens > 0 && e.Prefix == prefix && e.Origin == origin {
			return total.plus(size{e.Tokens, e.Tokens + e.measure().most})
		}
		total = total.plus(e.measure())
	}
	if h.summary != nil {
		total = total.plus(h.summary.measure())
	}
	return total.plus(p.size)
}

// histories keeps the recently used ones, so that a turn reads and encodes only what is new.
type histories struct {
	mu    sync.Mutex
	kept  *simplelru.LRU[string, keptHistory]
	bytes int
}

type keptHistory struct {
	*history
	bytes int
}

const keptBytes = 32 << 20

func newHistories() *histories {
	hs := new(histories)
	hs.kept, _ = simplelru.NewLRU(math.MaxInt, func(_ string, k keptHistory) { hs.bytes -= k.bytes }) // fails only for a size below 1
	return hs
}

// borrow returns a conversation's current history, for the one turn that runs there.
func (hs *histories) borrow(ctx context.Context, db *store.DB, conversation string) (*history, error) {
	hs.mu.Lock()
	k, ok := hs.kept.Peek(conversation)
	hs.kept.Remove(conversation)
	hs.mu.Unlock()
	if ok {
		if current, err := readVersion(db.Read(ctx), conversation); err != nil || current == k.version {
			return k.history, err
		}
	}
	return loadHistory(db.Read(ctx), conversation)
}

// giveBack keeps a history, once all of it is stored.
func (hs *histories) giveBack(h *history) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	k := keptHistory{h, 1 << 10}
	for _, e := range h.entries {
		k.bytes += 512 + 2*e.measure().most // once as text, once encoded
		for _, image := range e.Images {
			k.bytes += 3 * len(image.Data)
		}
	}
	hs.kept.Remove(h.conversation)
	hs.kept.Add(h.conversation, k)
	for hs.bytes += k.bytes; hs.bytes > keptBytes && hs.kept.Len() > 1; {
		hs.kept.RemoveOldest()
	}
}

func (hs *histories) drop(conversation string) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.kept.Remove(conversation)
}
