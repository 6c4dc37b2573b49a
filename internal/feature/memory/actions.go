package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

func permission() access.Permission {
	return access.Permission{Name: "tools:memory", Rank: chat.Member}
}

func rebuildPermission() access.Permission {
	return access.Permission{Name: "embeddings:rebuild", Rank: chat.Owner}
}

// Actions declares the memory tool and /embeddings.
func (m *Memory) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{
			Name: "memory", Permission: permission(), Repeatable: true, Ordered: true,
			Tool: "Search notes, past chats and uploaded files before saying you don't know. Save lasting facts about the user. Forget by a search result's id.",
		}, m.tool),
		action.New(action.Spec{
			Name: "embeddings", Usage: "[status|rebuild]", Help: "Show what memory has indexed, or embed it all again",
			Permission: permission(), Further: []access.Permission{rebuildPermission()}, Mode: action.Aside,
		}, m.embeddings),
	}
}

type toolArgs struct {
	Action string `json:"action" enum:"search,save,forget"`
	Query  string `json:"query,omitempty"`
	Text   string `json:"text,omitempty"`
	ID     string `json:"id,omitempty"`
}

func (m *Memory) tool(ctx context.Context, call *action.Call, args toolArgs) (any, error) {
	switch args.Action {
	case "save":
		saved, err := m.saveIn(ctx, call.Space, call.User, args.Text)
		return fmt.Sprintf("Saved as #%d in %s", saved.ID, saved.Source), err
	case "forget":
		id, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(args.ID), "#"), 10, 64)
		if err != nil {
			return nil, errors.New("forget needs the id of one search result")
		}
		gone, err := m.Forget(ctx, call.Space, id)
		if gone.Kind == Note {
			return fmt.Sprintf("Deleted #%d from %s", id, gone.Source), err
		}
		return fmt.Sprintf("Forgot #%d. The message stays in its own conversation until /clear.", id), err
	}
	return m.answer(ctx, call, cmp.Or(args.Query, args.Text))
}

func (m *Memory) answer(ctx context.Context, call *action.Call, query string) (answer string, err error) {
	q := Query{Space: call.Space, User: call.User, Background: call.Message.Background, Text: query}
	if call.ByModel { // the message being answered would be its own best match
		q.except, err = store.One(m.DB.Read(ctx), store.Column[int64],
			`SELECT id FROM log WHERE conversation = $1 AND kind = 'user' ORDER BY id DESC LIMIT 1`, call.Conversation)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return "", err
		}
	}
	found, err := m.Search(ctx, q)
	if err != nil {
		return "", err
	}
	unread, err := m.unreadFiles(ctx, call.Space)
	return cmp.Or(render(found, call.User.Location()), "Nothing found.") + unread, err
}

// render groups chunks by where they come from, the best group first, and each in its own order.
func render(found []Chunk, zone *time.Location) string {
	var headings []string
	groups := map[string][]Chunk{}
	for _, c := range found {
		heading := c.Source
		if c.Entry != 0 {
			heading = "Chat on " + c.At.In(zone).Format("Mon 2006-01-02")
		} else if c.Kind == Note && c.Label != "" {
			heading += ", " + c.Label
		}
		if groups[heading] == nil {
			headings = append(headings, heading)
		}
		groups[heading] = append(groups[heading], c)
	}
	var out strings.Builder
	for _, heading := range headings {
		fmt.Fprintf(&out, "\n%s:\n", heading)
		for _, c := range slices.SortedFunc(slices.Values(groups[heading]), func(a, b Chunk) int { return cmp.Compare(a.ID, b.ID) }) {
			fmt.Fprintf(&out, "#%d ", c.ID)
			if c.Entry != 0 {
				fmt.Fprintf(&out, "[%s] ", c.Kind)
			}
			out.WriteString(strings.ReplaceAll(c.Text, "\n", "\n  ") + "\n") // so that no text passes for a result of its own
		}
	}
	return strings.TrimSpace(out.String())
}

// unreadFiles is a paragraph that names the files that could not be indexed, or "".
func (m *Memory) unreadFiles(ctx context.Context, space string) (string, error) {
	const most = 5
	files, err := readFiles(m.DB.Read(ctx), space)
	files = slices.DeleteFunc(files, func(f file) bool { return f.problem == "" })
	if len(files) == 0 {
		return "", err
	}
	lines := []string{"\n\nNot searched:"}
	for _, f := range files[:min(len(files), most)] {
		lines = append(lines, f.path+": "+f.problem)
	}
	if len(files) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(files)-most))
	}
	return strings.Join(lines, "\n  "), nil
}

type embeddingsArgs struct {
	Action string `json:"action,omitempty" enum:"status,rebuild"`
}

func (a embeddingsArgs) Refine(spec *action.Spec) {
	if strings.EqualFold(a.Action, "rebuild") {
		spec.Permission = rebuildPermission()
	}
}

func (m *Memory) embeddings(ctx context.Context, call *action.Call, args embeddingsArgs) (any, error) {
	if args.Action != "rebuild" {
		return m.status(ctx, call)
	}
	if m.Embedder == nil {
		return "There is nothing to rebuild: no embedding model is set ([models].embed). Keyword search needs none.", nil
	}
	chunks, err := m.Rebuild(ctx)
	return fmt.Sprintf("Rebuilding the embeddings of %s in the background. Search keeps working; /embeddings shows the progress.", text.Count(chunks, "chunk")), err
}

func (m *Memory) status(ctx context.Context, call *action.Call) (string, error) {
	type counts struct{ all, messages, embedded int64 }
	var n counts
	origin := ""
	if m.Embedder != nil {
		origin = m.Embedder.Origin()
	}
	err := m.current(ctx, call.Space, func(*catalog) (err error) {
		n, err = store.One(m.DB.Read(ctx), func(n *counts) []any { return []any{&n.all, &n.messages, &n.embedded} },
			`SELECT COUNT(*), COUNT(entry), (SELECT COUNT(*) FROM memory_vectors WHERE space = $1 AND model = $2 AND NOT stale)
			FROM memory_chunks WHERE space = $1`, call.Space, origin)
		return err
	})
	if err != nil {
		return "", err
	}
	status := fmt.Sprintf("Embeddings Status\n\nSession transcripts: %s\nMemory files: %s\n\n", text.Count(n.messages, "chunk"), text.Count(n.all-n.messages, "chunk"))
	if m.Embedder == nil {
		status += "Model: none\nProvider: none (search is by keyword; set [models].embed to add meaning)"
	} else {
		status += "Model: " + m.Embedder.ID + "\nProvider: " + m.Embedder.API
		if n.embedded < n.all {
			m.Changed(call.Space)
			status += "\nWaiting: " + text.Count(n.all-n.embedded, "chunk")
		}
		if trouble := m.Warning(ctx, call); trouble != "" {
			status += "\n\n" + trouble
		}
	}
	unread, err := m.unreadFiles(ctx, call.Space)
	return status + unread, err
}

// Warning is a section of /status, which says when embeddings are down for the caller. Only the owner learns why.
func (m *Memory) Warning(_ context.Context, call *action.Call) string {
	err := m.Trouble(call.Space)
	switch {
	case err == nil:
		return ""
	case call.User.Rank < chat.Owner && !errors.Is(err, chat.OverSpent):
		return "Embeddings are down, so memory is searched by keyword."
	}
	return "Embeddings are down, so memory is searched by keyword: " + text.Line(err.Error(), 300)
}
