package api

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"claw/internal/agent"
	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

// maxShown is how many bytes of a tool's arguments, and of its result, a transcript holds.
const maxShown = 4000

func (s sessions) transcript(w http.ResponseWriter, r *http.Request, caller Caller) error {
	limit, err := Count(r, "limit", 50, 1000)
	if err != nil {
		return err
	}
	before, err := Count(r, "before", math.MaxInt, math.MaxInt)
	if err != nil {
		return err
	}
	ctx, at := r.Context(), s.address(caller, Param(r, "id"))
	entries, err := s.agent.Transcript(ctx, at.String(), int64(before), limit+2) // one for a result's call, one to learn of an older page
	if err != nil {
		return err
	}
	var page protocol.Transcript
	entries, page.Before = lastOf(entries, limit)
	if before == math.MaxInt {
		if page.Pending, entries, err = s.pending(ctx, at, entries); err != nil {
			return err
		}
		questions, err := s.questions(ctx, caller.ID)
		if err != nil {
			return err
		}
		for _, q := range questions {
			page.Questions = append(page.Questions, protocol.Question{Text: q.Text, Buttons: q.Buttons})
		}
	}
	page.Messages = messages(entries)
	return Respond(w, page)
}

// lastOf returns the last limit entries, and the id before which the older page lies, or 0 if there is none.
func lastOf(entries []*agent.Entry, limit int) (page []*agent.Entry, before int64) {
	start := max(len(entries)-limit, 0)
	if start > 0 && entries[start].Kind == agent.Tool { // results stay with their calls
		start--
	}
	if start == 0 {
		return entries, 0
	}
	return entries[start:], entries[start].ID
}

// pending lists what people have sent that is still in the inbox, and takes its steps out of the entries.
// A turn that ends after the entries were read is in neither: its frames tell a follower to read again.
func (s sessions) pending(ctx context.Context, at chat.Address, entries []*agent.Entry) (pending []protocol.Pending, ended []*agent.Entry, err error) {
	err = store.Each(s.db.Read(ctx), func(scan func(...any) error) error {
		var turn int64
		var m chat.Message
		if err := scan(&turn, store.JSON(&m)); err != nil || m.Purpose != chat.Talk || m.Background {
			return err
		}
		var steps []*agent.Entry
		entries = slices.DeleteFunc(entries, func(e *agent.Entry) bool {
			if e.Turn == turn && e.Kind != agent.User {
				steps = append(steps, e)
			}
			return e.Turn == turn
		})
		pending = append(pending, protocol.Pending{
			ID: strings.TrimPrefix(m.ID, at.Chat+"/"), Steps: messages(steps),
			Message: protocol.Message{Role: string(agent.User), Text: m.Text, At: m.At, Files: m.Files},
		})
		return nil
	}, `SELECT seq, message FROM inbox WHERE conversation = $1 ORDER BY seq`, at.String())
	return pending, entries, err
}

// messages turns entries of the log into what people read.
func messages(entries []*agent.Entry) []protocol.Message {
	list := []protocol.Message{}
	for i, e := range entries {
		if e.Kind == agent.Tool {
			continue
		}
		m := protocol.Message{Role: string(e.Kind), Text: e.Text, At: e.At, Files: e.Files}
		if e.Kind == agent.User && e.Turn == 0 && e.Text == "" {
			m.Role, m.Text = "note", readable(e.Note)
		}
		var results []model.Result
		if i+1 < len(entries) {
			results = entries[i+1].Results
		}
		for _, c := range e.Calls {
			call := protocol.Call{ID: c.ID, Tool: c.Name, Args: text.Head(c.Args, maxShown)}
			if j := slices.IndexFunc(results, func(r model.Result) bool { return r.CallID == c.ID }); j >= 0 {
				call.Ended, call.Result, call.Failed = true, text.Head(results[j].Text, maxShown), results[j].Failed
			}
			m.Calls = append(m.Calls, call)
		}
		list = append(list, m)
	}
	return list
}

// readable is a note without what is meant for the model: its brackets, and the warning around a result that it quotes.
func readable(note string) string {
	note = strings.TrimSuffix(strings.TrimPrefix(note, "["), "]")
	_, quoted, _ := strings.Cut(note, chat.ResultNote)
	if result, err := strconv.Unquote(quoted); err == nil {
		return result
	}
	return note
}
