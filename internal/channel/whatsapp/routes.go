package whatsapp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/companion"
	"claw/internal/config"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/whatsapp/wire"
)

// longPoll is how long a request for the next revision is held.
const longPoll = 25 * time.Second

// Routes adds the routes that protocol.WhatsApp describes. activate turns on a channel that is off.
func (c *Channel) Routes(server *api.Server, activate func() error) {
	handle := func(method, path string, do func(http.ResponseWriter, *http.Request) (record, error)) {
		server.Handle(method+" "+protocol.Prefix+"/whatsapp"+path, func(w http.ResponseWriter, request *http.Request, caller api.Caller) error {
			// No configuration widens this: whoever scans the QR code is the owner.
			if err := (access.Policy{}).Check(caller.User, access.Permission{Name: "channels:whatsapp", Rank: chat.Owner}); err != nil {
				return err
			}
			r, err := do(w, request)
			if err != nil {
				return err
			}
			return api.Respond(w, r.WhatsApp)
		})
	}
	handle(http.MethodGet, "", c.status)
	handle(http.MethodPost, "/unlink", c.unlink)
	handle(http.MethodPost, "/link", func(w http.ResponseWriter, request *http.Request) (record, error) {
		var order protocol.WhatsAppLink
		if err := api.Decode(w, request, &order); err != nil {
			return record{}, err
		}
		r, err := c.link(request.Context(), order)
		if err == nil && !c.active {
			err = activate()
		}
		return r, err
	})
}

func (c *Channel) status(_ http.ResponseWriter, request *http.Request) (record, error) {
	ctx, cancel := context.WithTimeout(request.Context(), longPoll)
	defer cancel()
	r, err := c.await(ctx, func(r record) bool { return strconv.FormatInt(r.Revision, 10) != request.FormValue("after") })
	if !c.active {
		r.WhatsApp = protocol.WhatsApp{Revision: r.Revision, State: protocol.WhatsAppOff, Number: r.Number, Use: r.Use, Problem: isOff}
	} else if r.Number != "" && r.Use == protocol.WhatsAppOwn && c.namesOthers(r.Number) {
		r.Hint = "The owners and members in [channels.whatsapp] are not answered on your own number. If the number is Claw's alone, run `claw whatsapp link --bot`."
	}
	return r, err
}

const isOff = "\"whatsapp\" is not in [channels].active. `claw whatsapp link` turns it on."

func (c *Channel) namesOthers(own string) bool {
	return slices.ContainsFunc(slices.Concat(c.cfg.Owners, c.cfg.Members), func(number string) bool { return number != own })
}

func (c *Channel) link(ctx context.Context, order protocol.WhatsAppLink) (r record, err error) {
	if order.Use != "" && order.Use != protocol.WhatsAppOwn && order.Use != protocol.WhatsAppBot {
		err = fmt.Errorf("use must be %q or %q", protocol.WhatsAppOwn, protocol.WhatsAppBot)
	} else if order.Phone != "" {
		order.Phone, err = config.PhoneNumber(order.Phone)
	}
	if err != nil {
		return r, api.Problem(http.StatusBadRequest, "INVALID_ARGUMENT", err.Error())
	}
	if _, err := companion.Find(wire.Program); err != nil {
		return r, api.Problem(http.StatusConflict, "NOT_INSTALLED", err.Error())
	}
	return c.update(ctx, func(_ *store.Tx, r *record) error {
		switch {
		case r.Number != "" && order.Phone != "" && order.Phone != r.Number:
			return api.Problem(http.StatusConflict, "ALREADY_LINKED", "+"+r.Number+" is linked. Run `claw whatsapp unlink` first.")
		case c.active && r.State == protocol.WhatsAppConnected && (order.Use == "" || order.Use == r.Use):
			return nil
		case order.Use != "":
			r.Use, r.UseFor = order.Use, r.Number
		}
		r.order(protocol.WhatsAppLinking)
		r.Phone = order.Phone
		return nil
	})
}

func (c *Channel) unlink(_ http.ResponseWriter, request *http.Request) (record, error) {
	if !c.active {
		return record{}, api.Problem(http.StatusConflict, "CHANNEL_OFF", isOff)
	}
	return c.update(request.Context(), func(_ *store.Tx, r *record) error {
		r.order(protocol.WhatsAppUnlinking)
		return nil
	})
}

func (r *record) order(state protocol.WhatsAppState) {
	r.Orders++
	r.State, r.Problem, r.QR, r.Code, r.RetryAt = state, "", "", "", time.Time{}
}
