package job

import (
	"errors"
	"slices"
	"strconv"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/text"
)

// An Origin is the chat in which work was set up. Its JSON is a stored format.
type Origin struct {
	Chat         chat.Address `json:"chat"`
	Conversation string       `json:"conversation,omitempty"`
	Group        string       `json:"group,omitempty"`
	Speaker      string       `json:"speaker,omitempty"`
	DeviceID     string       `json:"device,omitempty"`
}

// OriginOf is the chat of a call that a person made.
func OriginOf(call *action.Call) Origin {
	m := call.Message
	return Origin{m.From, call.Conversation, m.Group, m.Sender.Name, call.DeviceID}
}

// ShownIn reports whether a call may see work of this origin. A group sees only what was set up in it.
func (o Origin) ShownIn(call *action.Call) bool {
	m := call.Message
	return m.Group == "" || (m.Group == o.Group && m.From.Channel == o.Chat.Channel)
}

// A Delivery says where a task's result goes. Its JSON is a stored format.
type Delivery struct {
	Origin
	Alert bool `json:"alert,omitempty"` // to everyone
	// Waiter is the Self of a gateway that will Wait for the task and show the result, if it lives to.
	Waiter string `json:"waiter,omitempty"`
}

// ErrUnpaired refuses the standing work of a user whose every device has been removed.
var ErrUnpaired = errors.New("the user has no paired device left")

// Current is an origin as it stands now. The private chat of a device that has been unpaired
// is no longer the user's, so their last-used chat takes its place, as it does for no origin at all.
func (r *Runner) Current(tx *store.Tx, userID string, o Origin) (Origin, error) {
	if o.DeviceID == "" && o.Chat != (chat.Address{}) {
		return o, nil
	}
	devices, err := r.Directory.Devices(tx, userID)
	switch {
	case err != nil:
		return o, err
	case len(devices) == 0:
		return o, ErrUnpaired
	case o.Group != "" || slices.ContainsFunc(devices, func(d access.Device) bool { return d.ID == o.DeviceID }):
		return o, nil
	}
	o = Origin{}
	o.Chat, err = r.Reach(tx, userID, o.Chat)
	if i := slices.IndexFunc(devices, func(d access.Device) bool { return d.Address() == o.Chat }); i >= 0 {
		o.DeviceID = devices[i].ID
	}
	return o, err
}

// Tell sends Markdown to a user, and notes it in the chat's conversation so that they can refer to it.
func (r *Runner) Tell(tx *store.Tx, userID string, d Delivery, markdown string) error {
	reached, err := r.send(tx, userID, d, markdown)
	if err != nil {
		return err
	}
	notes := []chat.Message{{From: d.Chat, Conversation: d.Conversation, Group: d.Group}}
	if reached != d.Chat {
		notes = append(notes, chat.Message{From: reached})
	}
	for _, note := range notes {
		if note.From.Chat == "" {
			continue
		}
		note.Purpose, note.Background = chat.Note, true
		note.Text = chat.ResultNote + strconv.Quote(text.Head(markdown, 3500))
		if _, err := r.Submit(tx, userID, note); err != nil && !errors.Is(err, gateway.ErrQueueFull) {
			return err
		}
	}
	return nil
}

// send posts a result, unless its waiter will show it, and returns the chat of the user's that gets it.
func (r *Runner) send(tx *store.Tx, userID string, d Delivery, markdown string) (chat.Address, error) {
	if d.Waiter != "" {
		if living, err := r.DB.Living(tx); err != nil || slices.Contains(living, d.Waiter) {
			return d.Chat, err
		}
	}
	reached, err := r.Reach(tx, userID, d.Chat)
	if err != nil {
		return reached, err
	}
	if d.Alert {
		return reached, r.Alert(tx, markdown)
	}
	return reached, r.Push(tx, userID, chat.Reply{To: d.Chat, Text: markdown, Markdown: true})
}
