package schedule

import (
	"net/http"
	"time"

	"claw/internal/api"
	"claw/internal/protocol"
)

// An item is a schedule as the API shows it.
type item struct {
	ID        int64     `json:"id,string"`
	Type      string    `json:"schedule_type"`
	When      string    `json:"when"`
	Timezone  string    `json:"timezone,omitempty"`
	Prompt    string    `json:"prompt"`
	Status    string    `json:"status"`
	Alert     bool      `json:"alert"`
	Next      time.Time `json:"next_run_at,omitzero"`
	Last      time.Time `json:"last_run_at,omitzero"`
	LastError string    `json:"last_error,omitempty"`
	Created   time.Time `json:"created_at"`
}

// Serve adds the routes.
func (s *Scheduler) Serve(server *api.Server) {
	server.Handle("GET "+protocol.Prefix+"/schedules", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		all, err := ofUser(s.db.Read(r.Context()), caller.ID)
		if err != nil {
			return err
		}
		items, zone := make([]item, len(all)), caller.Location()
		for i, one := range all {
			items[i] = item{
				ID: one.id, Type: kindOf(one.when), When: one.when, Timezone: caller.Timezone, Prompt: one.prompt, Status: "active", Alert: one.alert,
				Next: one.next.In(zone), Last: one.last.In(zone), LastError: one.lastError, Created: one.created.In(zone),
			}
			if one.state == paused {
				items[i].Status, items[i].Next = paused, time.Time{}
			}
		}
		return api.Respond(w, map[string]any{"items": items})
	})
	server.Handle("DELETE "+protocol.Prefix+"/schedules/{id}", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		if err := s.change(r.Context(), caller.ID, r.PathValue("id"), remove); err != nil {
			return err
		}
		return api.Respond(w, map[string]any{"deleted": true, "schedule_id": r.PathValue("id")})
	})
}
