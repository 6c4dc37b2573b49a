package task

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"claw/internal/api"
	"claw/internal/job"
	"claw/internal/protocol"
)

const usualPage, largestPage = 50, 200

// Serve adds the routes.
func (t Tasks) Serve(server *api.Server) {
	server.Handle("GET "+protocol.Prefix+"/tasks", t.page)
	server.Handle("POST "+protocol.Prefix+"/tasks/{id}/stop", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		if err := t.jobs.Halt(r.Context(), caller.ID, job.ParseID(r.PathValue("id"))); err != nil {
			return err
		}
		return api.Respond(w, map[string]any{"stopped": true, "task_id": r.PathValue("id")})
	})
}

func (t Tasks) page(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	q := query{Values: r.URL.Query(), zone: caller.Location()}
	limit := min(q.number("limit", 1, usualPage), largestPage)
	f := job.Filter{
		UserID: caller.ID, Statuses: q.list("status", job.Statuses()), Actions: q.list("action", t.jobs.Labels()),
		ParentID: int64(q.number("parent_id", 1, 0)), From: q.date("date_from", 0), To: q.date("date_to", 1),
		Tree: q.flag("tree"), Limit: limit + 1, Offset: q.number("offset", 0, 0),
	}
	if q.Get("has_parent") != "" {
		f.Nested = q.flag("has_parent")
		f.Top = !f.Nested
	} else {
		besideParents := q.flag("include_children") && !f.Tree
		f.Top, f.Nested = true, besideParents || f.ParentID != 0
	}
	if q.err != nil {
		return q.err
	}
	tasks, err := t.jobs.List(t.jobs.DB.Read(r.Context()), f)
	if err != nil {
		return err
	}
	return api.Respond(w, struct {
		Items   []job.Task `json:"items"`
		HasMore bool       `json:"has_more"`
	}{tasks[:min(limit, len(tasks))], len(tasks) > limit})
}

// A query reads parameters, and keeps what was wrong with one.
type query struct {
	url.Values
	zone *time.Location
	err  error
}

func (q *query) refuse(name, want string) {
	q.err = api.Problem(http.StatusBadRequest, "INVALID_FILTER", fmt.Sprintf("%s must be %s, not %.40q.", name, want, q.Get(name)))
}

func (q *query) number(name string, least, fallback int) int {
	if q.Get(name) == "" {
		return fallback
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil || n < least || n > 1e9 {
		q.refuse(name, fmt.Sprint("a whole number from ", least))
	}
	return n
}

func (q *query) flag(name string) bool {
	yes, err := strconv.ParseBool(q.Get(name))
	if err != nil && q.Get(name) != "" {
		q.refuse(name, "true or false")
	}
	return yes
}

func (q *query) list(name string, choices []string) []string {
	named := strings.FieldsFunc(strings.ToLower(q.Get(name)), func(r rune) bool { return r == ',' || r == ' ' })
	if slices.ContainsFunc(named, func(s string) bool { return !slices.Contains(choices, s) }) {
		q.refuse(name, "among "+strings.Join(choices, ", "))
	}
	return named
}

// date reads a time, or a day in the caller's zone: its first instant for 0, its last for 1.
func (q *query) date(name string, end int) time.Time {
	if day, err := time.ParseInLocation(time.DateOnly, q.Get(name), q.zone); err == nil {
		return day.AddDate(0, 0, end).Add(-time.Duration(end))
	}
	at, err := time.Parse(time.RFC3339, q.Get(name))
	if err != nil && q.Get(name) != "" {
		q.refuse(name, "a date or a time such as 2026-04-01T00:00:00Z")
	}
	return at
}
