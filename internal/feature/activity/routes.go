package activity

import (
	"net/http"
	"time"

	"claw/internal/action"
	"claw/internal/api"
	"claw/internal/protocol"
	"claw/internal/store"
)

const pageSize, recentSize = 50, 200

func (f *Feed) serve() {
	const path = protocol.Prefix + "/activities"
	f.server.HandleOpen("GET "+path, f.page(pageSize))
	f.server.HandleOpen("GET "+path+"/recent", f.page(recentSize))
	f.server.HandleOpen("GET "+path+"/by-role/{actor_role_id}", f.page(pageSize))
	f.server.HandleOpen("GET "+path+"/{id}", f.one)
	f.server.Handle("GET "+path+"/ws", f.watch)
	f.server.HandleIf(mayPost(), "POST "+path, f.create)
	f.server.Handle("DELETE "+path+"/{id}", f.delete)
}

// reader is the id of who asks, or "" for anyone. A token that is given must be good.
func (f *Feed) reader(r *http.Request) (string, error) {
	caller, err := f.server.Authenticate(r)
	if err != nil && r.Header.Get("Authorization") == "" && api.Param(r, "visibility") != protocol.Private {
		return "", nil
	}
	return caller.ID, err
}

func (f *Feed) readFilter(r *http.Request, most int) (wanted filter, err error) {
	wanted = filter{
		action: api.Param(r, "action"), roleID: api.Param(r, "actor_role_id"), targetType: api.Param(r, "target_type"),
		topicID: api.Param(r, "topic_id"), text: api.Param(r, "q"),
	}
	userID, err := f.reader(r)
	if err != nil {
		return wanted, err
	} else if len(wanted.text) > maxDetail {
		return wanted, api.Invalid("a search has at most %d bytes", maxDetail)
	}
	switch visibility := api.Param(r, "visibility"); {
	case visibility == protocol.Private:
		wanted.audiences = []string{userID}
	case visibility != protocol.Public && visibility != "":
		return wanted, api.Invalid("visibility must be public or private")
	case visibility == protocol.Public || userID == "" || wanted.roleID != "":
		wanted.audiences = []string{public}
	default:
		wanted.audiences = []string{public, userID}
	}
	if cursor := api.Param(r, "cursor"); cursor != "" {
		before, err := time.Parse(time.RFC3339, cursor)
		if err != nil {
			return wanted, api.Invalid("the cursor must be a time such as 2026-04-01T00:00:00Z")
		}
		wanted.before = max(before.UnixMicro(), 1)
	}
	wanted.limit, err = api.Count(r, "limit", most, most)
	return wanted, err
}

func (f *Feed) page(most int) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) (err error) {
		wanted, err := f.readFilter(r, most)
		if err != nil {
			return err
		}
		var page struct {
			Items []protocol.Activity `json:"items"`
			Next  *time.Time          `json:"next_cursor"`
		}
		size := wanted.limit
		wanted.limit++ // to learn whether there are more
		if page.Items, err = f.list(r.Context(), wanted); err != nil {
			return err
		} else if len(page.Items) > size {
			page.Items, page.Next = page.Items[:size], &page.Items[size-1].CreatedAt
		}
		return api.Respond(w, page)
	}
}

func (f *Feed) one(w http.ResponseWriter, r *http.Request) error {
	userID, err := f.reader(r)
	if err != nil {
		return err
	}
	found, err := get(f.db.Read(r.Context()), userID, api.Param(r, "id"))
	return api.Result(w, found, api.Missing("activity", err))
}

func (f *Feed) create(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	var p post
	if err := api.Decode(w, r, &p); err != nil {
		return err
	}
	published, err := f.post(r.Context(), &action.Call{User: caller.User}, p)
	return api.Result(w, published, err)
}

func (f *Feed) delete(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	err := f.db.Write(r.Context(), func(tx *store.Tx) error { return f.Retract(tx, caller.ID, api.Param(r, "id")) })
	return api.Result(w, map[string]bool{"deleted": true}, api.Missing("activity", err))
}
