package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/mdp/qrterminal/v3"

	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/text"
)

type loginCommand struct {
	WhatsApp bool `name:"whatsapp" xor:"way" help:"Show a QR code that opens WhatsApp."`
	Telegram bool `xor:"way" help:"Show a QR code that opens Telegram."`
	JSON     bool `help:"Print events as NDJSON."`
}

func (c loginCommand) way() (channel, name string) {
	switch {
	case c.WhatsApp:
		return "whatsapp", "WhatsApp"
	case c.Telegram:
		return "telegram", "Telegram"
	}
	return "code", ""
}

func (c loginCommand) Run(e *env) error {
	err := c.login(e)
	if err != nil && c.JSON {
		return failWith(exitCodeFor(codeOf(err)), codeOf(err), err)
	}
	return err
}

// say prints a step as an event or as words.
func (c loginCommand) say(event string, fields facts, words string) error {
	if c.JSON {
		return emitKind("event", event, fields)
	}
	_, err := fmt.Println(text.Printable(words))
	return err
}

func (c loginCommand) login(e *env) error {
	gateway, err := client.New(e.home)
	if err != nil {
		return err
	}
	channel, _ := c.way()
	host, _ := os.Hostname() // only a label
	var started protocol.Envelope[protocol.LoginTicket]
	if err := gateway.DoOpen(e.ctx, http.MethodPost, "/auth/login-code", protocol.LoginRequest{Channel: channel, Client: "claw on " + host}, &started); err != nil {
		return err
	}
	if err := c.present(started.Data); err != nil {
		return err
	}
	done, err := c.await(e.ctx, gateway, started.Data.Secret)
	if err != nil {
		return err
	}
	replaced := client.Saved(e.home)
	if err := client.SignIn(e.home, client.NewCredentials(channel, gateway.URL, *done.Tokens)); err != nil {
		return err
	}
	_ = replaced.Revoke(e.ctx) // if that fails, /devices still lists it
	return c.say("logged_in", facts{"user_id": done.UserID, "display_name": done.DisplayName}, "✔ Login successful!")
}

func (c loginCommand) present(ticket protocol.LoginTicket) error {
	words := "To log in, send this to Claw from a chat that is paired already:\n\n    /login " + ticket.ShortCode + "\n"
	if _, name := c.way(); ticket.URL != "" && !c.JSON {
		fmt.Printf("Scan with %s to login:\n", name)
		qrterminal.GenerateWithConfig(ticket.URL, qrterminal.Config{Level: qrterminal.L, Writer: os.Stdout, HalfBlocks: true, QuietZone: 2})
		words = "Or open " + ticket.URL + "\nCode: " + ticket.ShortCode
	}
	return c.say("login_code", facts{"code": ticket.ShortCode, "login_url": ticket.URL, "expires_at": ticket.ExpiresAt},
		words+"\nWaiting for authentication...")
}

// await returns once the login is confirmed. The gateway holds each request until something changes.
func (c loginCommand) await(ctx context.Context, gateway *client.Client, secret string) (protocol.LoginPoll, error) {
	known := protocol.LoginWaiting
	for {
		var poll protocol.LoginPoll
		query := url.Values{"code": {secret}, "known": {strconv.Itoa(int(known))}}
		err := gateway.DoOpen(ctx, http.MethodGet, "/auth/poll?"+query.Encode(), nil, &poll)
		switch {
		case err == nil && poll.Tokens != nil:
			return poll, nil
		case ctx.Err() != nil:
			err = errors.New("the login was cancelled")
		case err != nil || poll.State == known:
		case poll.State == protocol.LoginClaimed:
			err = c.say("code_received", facts{"confirmed": false}, "Code received. Confirm it in the chat.")
		default:
			err = errors.New("the login was denied, or its five minutes are over; run `claw login` again")
		}
		if err != nil {
			return poll, err
		}
		known = poll.State
	}
}

type logoutCommand struct{}

func (logoutCommand) Run(e *env) error {
	result := facts{"logged_out": true}
	err := client.Saved(e.home).Revoke(e.ctx)
	if gateway, _ := client.New(e.home); gateway != nil && gateway.FromEnvironment() {
		err = errors.Join(err, gateway.Revoke(e.ctx))
	}
	result["revoked"] = err == nil
	if err != nil {
		result["warning"] = "The tokens stay valid until you /unpair this device: " + err.Error()
	}
	return report(result, client.SignOut(e.home))
}
