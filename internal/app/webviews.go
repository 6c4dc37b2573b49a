package app

import (
	"net/http"
	"strconv"
	"time"

	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/feature/memory"
	"claw/internal/webui"
)

type webDevice struct {
	ID      string    `json:"id"`
	Label   string    `json:"label"`
	Channel string    `json:"channel"`
	User    string    `json:"user,omitempty"` // unless it is the caller's
	Current bool      `json:"current"`
	Paired  time.Time `json:"paired_at"`
	Seen    time.Time `json:"seen_at"`
}

func (a *App) serveDevices(site *webui.Site) {
	site.HandleAs("devices", "GET /devices", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		devices, err := a.Pairing.Devices(r.Context(), caller.User)
		list := make([]webDevice, len(devices))
		for i, d := range devices {
			list[i] = webDevice{ID: d.ID, Label: d.Label, Channel: d.Channel, Current: d.ID == caller.Token.DeviceID, Paired: d.Paired, Seen: d.Seen}
			if user, err := a.Directory.User(r.Context(), d.UserID); err == nil && user.ID != caller.ID {
				list[i].User = user.Name
			}
		}
		return api.Result(w, list, err)
	})
	site.HandleAs("devices", "PUT /devices/{id}", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		var body struct{ Label string }
		if err := api.Decode(w, r, &body); err != nil {
			return err
		}
		_, err := a.Pairing.Label(r.Context(), caller.User, r.PathValue("id"), body.Label)
		return api.Result(w, struct{}{}, err)
	})
	site.HandleAs("unpair", "DELETE /devices/{id}", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		_, err := a.Pairing.Unpair(r.Context(), caller.User, r.PathValue("id"))
		return api.Result(w, struct{}{}, err)
	})
	site.HandleAs("devices", "POST /pair", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		code, err := a.Pairing.Code(r.Context(), caller.ID, caller.Token.DeviceID)
		return api.Result(w, map[string]string{"code": code}, err)
	})
	site.HandleAs("invite", "POST /invite", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		var body struct{ Name string }
		if err := api.Decode(w, r, &body); err != nil {
			return err
		}
		code, err := a.Pairing.Invite(r.Context(), body.Name, caller.Token.DeviceID)
		return api.Result(w, map[string]string{"code": code}, err)
	})
}

func (a *App) serveKnowledge(site *webui.Site) {
	site.HandleAs("skill", "GET /skills", func(w http.ResponseWriter, _ *http.Request, caller api.Caller) error {
		return api.Respond(w, a.Skills.List(caller.User))
	})
	site.HandleAs("memory", "GET /memory", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		if query := api.Param(r, "q"); query != "" {
			found, err := a.Memory.Search(r.Context(), memory.Query{Space: caller.ID, User: caller.User, Text: query})
			return api.Result(w, found, refusal(err))
		}
		notes, err := a.Memory.Notes(r.Context(), caller.ID)
		return api.Result(w, notes, err)
	})
	site.HandleAs("memory", "POST /memory", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		var body struct{ Text string }
		if err := api.Decode(w, r, &body); err != nil {
			return err
		}
		saved, err := a.Memory.Save(r.Context(), caller.ID, body.Text)
		return api.Result(w, saved, refusal(err))
	})
	site.HandleAs("memory", "DELETE /memory/{id}", func(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
		id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64) // no memory is number 0
		gone, err := a.Memory.Forget(r.Context(), caller.ID, id)
		return api.Result(w, gone, refusal(err))
	})
}

// refusal marks an error that the same user would read in a chat, and so may read here.
func refusal(err error) error {
	if err == nil {
		return nil
	}
	return chat.Refused.Because(err.Error())
}
