// Package notify sends alerts, through the outbox, to everyone who is paired or to one user's devices.
package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/text"
)

// maxMessage keeps the tool's alert to one message on a phone.
const maxMessage = 4000

// A guest's alerts are paced, or one stuck sensor would bury the replies in everyone's chat.
const (
	guestBurst = 30
	guestPause = 10 * time.Second
)

// A Notifier sends alerts.
type Notifier struct {
	Gateway *gateway.Gateway
	// Boards get every alert that is for everyone, though no device stands behind them.
	Boards []chat.Address

	guests sync.Map // user id → *rate.Limiter
}

// Alert posts a message to every paired source on every active channel, and to the boards, as part of tx.
// The caller checks that the owner asked for it.
func (n *Notifier) Alert(tx *store.Tx, message string) error {
	return n.broadcast(tx, alert(message, ""))
}

func alert(message, priority string) chat.Reply {
	tag := "[ALERT] "
	if priority != "" && priority != "normal" {
		tag = "[ALERT: " + priority + "] "
	}
	return chat.Reply{Text: tag + text.Clean(message), Alert: true}
}

func (n *Notifier) broadcast(tx *store.Tx, reply chat.Reply) error {
	for _, board := range n.Boards {
		reply.To = board
		if err := n.Gateway.Post(tx, reply); err != nil {
			return err
		}
	}
	return n.Gateway.Announce(tx, "", reply, "")
}

type args struct {
	Message  string `json:"message" cmd:"rest"`
	Priority string `json:"priority,omitempty" enum:"low,normal,high,critical" cmd:"flag"`
}

func (a args) Check() error {
	if strings.TrimSpace(a.Message) == "" {
		return errors.New("message is empty")
	} else if len(a.Message) > maxMessage {
		return fmt.Errorf("message is longer than %d bytes", maxMessage)
	}
	return nil
}

// Action declares the tool and the command.
func (n *Notifier) Action() *action.Action {
	return action.New(action.Spec{
		Name: "notify", Usage: "[--priority LEVEL] TEXT", Help: "Send an alert",
		Tool:       "Send an alert to all the user's devices. Not for ordinary replies.",
		Permission: access.Permission{Name: "system:notify", Rank: chat.Guest},
	}, n.notify)
}

func (n *Notifier) notify(ctx context.Context, call *action.Call, a args) (any, error) {
	if err := n.checkGuest(call); err != nil {
		return nil, err
	}
	reply := alert(a.Message, a.Priority)
	pairedGuest := call.User.Rank == chat.Guest && call.DeviceID != ""
	forEveryone := !call.ByModel && (pairedGuest || call.User.Rank == chat.Owner)
	if forEveryone && pairedGuest {
		reply.Text += " (from " + call.User.Name + ")" // so that it cannot pass for the owner's
	}
	return "Event published: system/alert", n.Gateway.DB.Write(ctx, func(tx *store.Tx) error {
		if forEveryone {
			return n.broadcast(tx, reply)
		}
		return n.toUser(tx, call, reply)
	})
}

// checkGuest paces a paired guest, and refuses the model of one that is not paired, such as another agent.
func (n *Notifier) checkGuest(call *action.Call) error {
	if call.User.Rank != chat.Guest {
		return nil
	}
	if call.DeviceID == "" {
		if call.ByModel {
			return chat.Denied.Because("alerts are only for people with a paired device")
		}
		return nil
	}
	pace, _ := n.guests.LoadOrStore(call.User.ID, rate.NewLimiter(rate.Every(guestPause), guestBurst))
	if !pace.(*rate.Limiter).Allow() {
		return chat.Refused.Because(fmt.Sprintf("too many alerts: after %d, a guest may send one every %s", guestBurst, guestPause))
	}
	return nil
}

// toUser reaches the caller's own devices or, if none has a chat on an active channel, the chat that they are in.
func (n *Notifier) toUser(tx *store.Tx, call *action.Call, reply chat.Reply) error {
	devices, err := n.Gateway.Directory.Devices(tx, call.User.ID)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(devices, n.reachable) {
		return n.Gateway.Announce(tx, call.User.ID, reply, "")
	}
	reply.To = call.Message.From
	return n.Gateway.Push(tx, call.User.ID, reply)
}

func (n *Notifier) reachable(d access.Device) bool {
	_, active := n.Gateway.Health(d.Channel)
	return active && d.Chat != ""
}
