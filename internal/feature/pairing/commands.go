package pairing

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

const stamp = "2006-01-02 15:04:05 UTC"

// Actions declares the commands. All are Instant, so that no code or token is ever stored as a message.
func (s *Service) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{Name: "pair", Help: "Get a code for another device", Bare: action.Always, Mode: action.Instant, Private: true}, s.pair),
		action.New(action.Spec{Name: "verify", Usage: "CODE", Help: "Pair this device with a code", Bare: action.Always, Mode: action.Instant}, s.verify),
		action.New(action.Spec{
			Name: "auth", Usage: "TOKEN", Help: "Sign a TCP connection in", Hidden: true, Mode: action.Instant,
			Bare: func(call *action.Call) bool { // "auth problems" is for the agent
				return call.User.Rank == chat.Stranger || strings.Contains(call.Message.Text, access.SecretPrefix)
			},
		}, s.auth),
		action.New(action.Spec{
			Name: "invite", Usage: "NAME", Help: "Get a code that makes a new member", Mode: action.Instant, Private: true,
			Permission: access.Permission{Name: "security:invite", Rank: chat.Owner},
		}, s.invite),
		action.New(action.Spec{
			Name: "devices", Usage: "[label PREFIX TEXT]", Help: "List the paired devices, or label one", Bare: action.Always, Mode: action.Instant, Private: true,
			Permission: access.Permission{Name: "security:devices", Rank: chat.Member},
		}, s.devices),
		action.New(action.Spec{
			Name: "unpair", Usage: "PREFIX", Help: "Remove the device whose ID starts so", Bare: action.Always, Mode: action.Instant, Private: true,
			Permission: access.Permission{Name: "security:unpair", Rank: chat.Member},
		}, s.unpair),
	}
}

func (s *Service) pair(ctx context.Context, call *action.Call, _ action.None) (any, error) {
	// Without deny_by_default a stranger is a guest, but still may not pair themselves.
	if call.User.Rank <= chat.Guest && call.DeviceID == "" {
		if err := s.Gateway.DB.Write(ctx, func(tx *store.Tx) error { return s.request(tx, call.Message) }); err != nil {
			slog.Error("cannot tell the owner of a request to pair", "error", err)
		}
		return "Ask the owner for a pairing code, then send: verify CODE", nil
	}
	code, err := s.Code(ctx, call.User.ID, call.DeviceID)
	return "Pairing code: " + code + " (valid 5 minutes)\n" +
		"  The device that verifies it signs in as you. For someone else, the owner uses /invite NAME.", explained(err)
}

type inviteArgs struct {
	Name string `json:"name" cmd:"rest"`
}

func (s *Service) invite(ctx context.Context, call *action.Call, args inviteArgs) (any, error) {
	code, err := s.Invite(ctx, args.Name, call.DeviceID)
	return fmt.Sprintf("Invitation code: %s (valid 5 minutes)\n  %s becomes a member by sending: verify %[1]s", code, label(args.Name)), explained(err)
}

type verifyArgs struct {
	Code string `json:"code" cmd:"rest"`
}

// Check leaves "verify this claim" to the agent.
func (a verifyArgs) Check() error {
	digits := bareCode(a.Code)
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return errors.New("a code is six digits")
	}
	return nil
}

func (s *Service) verify(ctx context.Context, call *action.Call, args verifyArgs) (any, error) {
	m := call.Message
	attempt := Attempt{Code: args.Code, Guesser: m.Sender.UserID, Channel: m.From.Channel, Source: m.Sender.Source, Chat: m.From.Chat}
	if m.Sender.Unproven {
		attempt.Guest = label(m.Sender.Source)
	}
	switch {
	case m.Group != "":
		_ = s.spend(ctx, attempt, func(*store.Tx, code) error { return nil }) // the group is not told whether it was good
		return nil, chat.Denied.Because("Pairing failed: Others can read a code in a group, so it no longer works. Get a new one, and send it in a private chat.")
	case call.DeviceID != "" || m.Sender.UserID != "":
		return s.verifyKnown(ctx, call, attempt)
	}
	return s.verifyNew(ctx, attempt)
}

func (s *Service) verifyNew(ctx context.Context, attempt Attempt) (any, error) {
	var notes string
	if attempt.Guest != "" {
		notes = "\n  This channel cannot tell who is writing, so the device is a guest."
	}
	device, err := s.Redeem(ctx, attempt, func(tx *store.Tx, d access.Device) error {
		if d.Channel != s.TokenChannel {
			return nil
		}
		never := time.Now().AddDate(100, 0, 0)
		token, err := s.Gateway.Directory.Issue(tx, access.Token{Kind: access.DeviceToken, UserID: d.UserID, DeviceID: d.ID, Expires: never})
		notes = "\n  Device token: " + token + "\n  It is shown only now. On a later connection, send: auth TOKEN"
		return err
	})
	return paired(device) + notes, explained(err)
}

// verifyKnown never moves a device to another user, or anyone could take it over by having its user send a code.
func (s *Service) verifyKnown(ctx context.Context, call *action.Call, attempt Attempt) (any, error) {
	err := s.spend(ctx, attempt, func(_ *store.Tx, c code) error {
		ownCode := c.invitee == "" && c.maker.ID == call.User.ID
		if !ownCode && attempt.Guest == "" { // an unproven source stays the guest that it is
			return ErrTaken
		}
		return nil
	})
	if err != nil {
		return nil, explained(err)
	}
	device, err := s.Gateway.Directory.Device(ctx, attempt.Channel, attempt.Source)
	if err != nil {
		return "This device is signed in already, and the code is used up.", nil
	}
	return paired(device) + "\n  This device was signed in already, so nothing has changed.", nil
}

func paired(d access.Device) string {
	return fmt.Sprintf("Device paired successfully!\n  Device ID: %s\n  Paired at: %s\n  You can now interact with the agent.", d.ID, d.Paired.UTC().Format(stamp))
}

type authArgs struct {
	Token string `json:"token" cmd:"rest"`
}

// auth sees only the tokens that no channel took, and keeps them from the log and the model.
func (s *Service) auth(_ context.Context, call *action.Call, _ authArgs) (any, error) {
	if call.Message.From.Channel != s.TokenChannel {
		return nil, chat.Denied.Because("Authentication failed: A device token works on TCP only. Here, send: verify CODE")
	}
	return nil, chat.Denied.Because("Authentication failed: Invalid or revoked token")
}

type devicesArgs struct {
	Action string `json:"action,omitempty" enum:"label"`
	Prefix string `json:"prefix,omitempty"`
	Text   string `json:"text,omitempty" cmd:"rest"`
}

func (a devicesArgs) Check() error {
	if a.Action != "" && a.Text == "" {
		return errors.New("give the start of a device's ID, and its label")
	}
	return nil
}

func (s *Service) devices(ctx context.Context, call *action.Call, args devicesArgs) (any, error) {
	if args.Action != "" {
		device, err := s.Label(ctx, call.User, args.Prefix, strings.Trim(args.Text, `"“”`))
		if err != nil {
			return nil, failed("Label", err)
		}
		return fmt.Sprintf("Device %.8s is now labelled: %s", device.ID, device.Label), nil
	}
	devices, err := s.Devices(ctx, call.User)
	if err != nil {
		return nil, explained(err)
	}
	if len(devices) == 0 {
		return "No paired devices.", nil
	}
	return fmt.Sprintf("Paired Devices (%d):%s", len(devices), s.table(ctx, call.User, devices)), nil
}

type unpairArgs struct {
	Prefix string `json:"prefix"`
}

func (s *Service) unpair(ctx context.Context, call *action.Call, args unpairArgs) (any, error) {
	device, err := s.Unpair(ctx, call.User, args.Prefix)
	if err != nil {
		return nil, failed("Unpair", err)
	}
	return fmt.Sprintf("Device unpaired: %s\n  Was paired since: %s", device.ID, device.Paired.UTC().Format(stamp)), nil
}

func failed(what string, err error) error { return fmt.Errorf("%s failed: %w", what, explained(err)) }

// explained passes a refusal on, and puts any other error into words that a stranger may read.
func explained(err error) error {
	if chat.FailureOf(err) != chat.Failed {
		return err
	}
	slog.Error("pairing failed", "error", err)
	return chat.Failed.Because("Claw cannot do this now: " + store.Explain(err) + ".")
}
