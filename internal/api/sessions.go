package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"claw/internal/action"
	"claw/internal/agent"
	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

// Questions lists what a user has been asked and has not answered.
type Questions func(ctx context.Context, userID string) ([]chat.Reply, error)

// sessions serves what a chat client shows around the socket's frames.
type sessions struct {
	*Server
	agent     *agent.Agent
	questions Questions
}

// ServeSessions adds the routes that list and read the caller's conversations.
func (s *Server) ServeSessions(a *agent.Agent, questions Questions) {
	routes := sessions{s, a, questions}
	s.Handle("GET "+protocol.Prefix+"/commands", routes.commands)
	s.Handle("GET "+protocol.Prefix+"/sessions", routes.list)
	s.Handle("GET "+protocol.Prefix+"/sessions/{id}/messages", routes.transcript)
	s.Handle("GET "+protocol.Prefix+"/sessions/{id}/status", routes.status)
}

// SessionChat is the id, on the channel "api", of a user's session.
func SessionChat(userID, sessionID string) string { return userID + "/" + sessionID }

// chatOf is where a caller's session is held. No id leads to another user's.
func (s *Server) chatOf(caller Caller, sessionID string) (hub *Hub, chatID string) {
	if sessionID == ConsoleChat && caller.Rank == chat.Owner {
		return s.Console, ConsoleChat
	}
	return s.Sessions, SessionChat(caller.ID, sessionID)
}

func (s *Server) address(caller Caller, sessionID string) chat.Address {
	hub, chatID := s.chatOf(caller, sessionID)
	return chat.Address{Channel: hub.name, Chat: chatID}
}

func (s sessions) commands(w http.ResponseWriter, _ *http.Request, caller Caller) error {
	var menu protocol.Commands
	for _, command := range s.Gateway.Commands(caller.Rank) {
		menu.Commands = append(menu.Commands, protocol.Command(command))
	}
	return Respond(w, menu)
}

// ownSessions starts a query of the table "mine". Its arguments are those of sessions.own.
const ownSessions = `WITH mine (id, conversation) AS (
	SELECT id, CAST($2 AS TEXT) || id FROM sessions WHERE user_id = $1 AND id <> $3 UNION ALL SELECT $3, CAST($4 AS TEXT)) `

func (s sessions) own(caller Caller) []any {
	return []any{caller.ID, s.address(caller, "").String(), ConsoleChat, s.address(caller, ConsoleChat).String()}
}

func (s sessions) list(w http.ResponseWriter, r *http.Request, caller Caller) error {
	limit, err := Count(r, "limit", 100, 10_000)
	if err != nil {
		return err
	}
	list, err := store.All(s.db.Read(r.Context()), func(v *protocol.Session) []any { return []any{&v.ID, &v.Title, store.Time(&v.Updated)} },
		ownSessions+`SELECT mine.id,
			COALESCE((SELECT SUBSTR(text, 1, 200) FROM log WHERE conversation = mine.conversation AND kind = 'user' AND text <> '' ORDER BY id LIMIT 1), ''),
			last.created_at
		FROM mine JOIN log last ON last.id = (SELECT MAX(id) FROM log WHERE conversation = mine.conversation) ORDER BY last.id DESC`, s.own(caller)...)
	if err != nil {
		return err
	}
	if words := strings.Fields(fold(Param(r, "q"))); len(words) > 0 {
		if list, err = s.search(r.Context(), caller, list, words); err != nil {
			return err
		}
	}
	list = list[:min(len(list), limit)]
	for i := range list {
		list[i].Title = cmp.Or(text.Line(list[i].Title, 80), "Untitled")
	}
	return Respond(w, protocol.Sessions{Sessions: list})
}

// search keeps the sessions in which one message has all the words. SQLite would fold only ASCII letters, so Go compares.
func (s sessions) search(ctx context.Context, caller Caller, list []protocol.Session, words []string) ([]protocol.Session, error) {
	matches := map[string]string{}
	err := store.Each(s.db.Read(ctx), func(scan func(...any) error) error {
		var id, said string
		if err := scan(&id, &said); err != nil || matches[id] != "" {
			return err
		}
		matches[id] = excerpt(said, words)
		return ctx.Err()
	}, ownSessions+`SELECT mine.id, log.text FROM mine JOIN log ON log.conversation = mine.conversation WHERE kind IN ('user', 'assistant')`, s.own(caller)...)
	for i := range list {
		list[i].Match = matches[list[i].ID]
	}
	return slices.DeleteFunc(list, func(v protocol.Session) bool { return v.Match == "" }), err
}

// fold makes letter case count for nothing, letter by letter.
func fold(s string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, s)
}

// excerpt is the text around the first of the folded words, or "" unless it has them all.
func excerpt(said string, words []string) string {
	const lettersBefore, size = 12, 120
	folded := fold(said)
	if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(folded, word) }) {
		return ""
	}
	before, _, _ := strings.Cut(folded, words[0])
	if skip := len([]rune(before)) - lettersBefore; skip > 0 {
		said = "…" + string([]rune(said)[skip:])
	}
	return text.Line(text.Head(said, 8*size), size) // Line would go through all of a long text
}

func (s sessions) status(w http.ResponseWriter, r *http.Request, caller Caller) error {
	conversation := s.address(caller, Param(r, "id")).String()
	state, err := s.agent.Status(r.Context(), &action.Call{User: caller.User, Conversation: conversation, Space: caller.ID})
	if err != nil {
		return err
	}
	account, err := s.Meter.Account(r.Context(), caller.User)
	if err != nil {
		return err
	}
	status := protocol.SessionStatus{Tokens: state.Tokens, Window: state.Window, Spent: account.Spent.Dollars(), Cap: account.Allowance.Dollars()}
	if p := s.agent.Models.First(caller.Model); p != nil {
		status.Provider, status.Model = p.Name, p.ID
	}
	if s.CodingAgent != nil {
		status.Agent = s.CodingAgent(r.Context(), conversation)
	}
	return Respond(w, status)
}
