// Package device is claw-whatsapp: one of the linked devices of a WhatsApp account, built on whatsmeow.
// claw must never import it, since whatsmeow links code under the GPL.
//
// A process makes one connection and ends with it. Whether and when to make the next is claw's decision.
package device

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/store"
	"go.mau.fi/whatsmeow/types"

	"claw/internal/companion"
	"claw/internal/text"
	"claw/internal/whatsapp/wire"
)

// A Network is the methods of whatsmeow.Client that reach WhatsApp's servers.
type Network interface {
	ConnectContext(context.Context) error
	Disconnect()
	Logout(context.Context) error
	PairPhone(ctx context.Context, phone string, notify bool, kind whatsmeow.PairClientType, name string) (string, error)
	SendMessage(context.Context, types.JID, *waE2E.Message, ...whatsmeow.SendRequestExtra) (whatsmeow.SendResponse, error)
	SendPresence(context.Context, types.Presence) error
	SendChatPresence(context.Context, types.JID, types.ChatPresence, types.ChatPresenceMedia) error
	UploadReader(context.Context, io.Reader, io.ReadWriteSeeker, whatsmeow.MediaType) (whatsmeow.UploadResponse, error)
	Download(context.Context, whatsmeow.DownloadableMessage) ([]byte, error)
}

const (
	// loginLimit is how long WhatsApp may take to let a linked device in.
	loginLimit = 2 * time.Minute
	// redeliverAfter is the pause before asking again for a message that claw could not store.
	redeliverAfter = 10 * time.Second
)

type none = companion.None

type device struct {
	claw    *companion.Link
	order   wire.Order
	client  *whatsmeow.Client
	network Network

	// end ends the connection, with an ending or with an error that is worth a retry.
	end   context.CancelCauseFunc
	login *time.Timer // ends the connection unless it is stopped
	// account tells claw which account this is, the first time.
	account func() (account, error)
	timers  sync.Map // chat → the seconds after which its messages disappear
}

// An account is the one that the device belongs to.
type account struct {
	number, lid types.JID
	own         bool // it is the owner's own
}

// An ending is a wire.Ending as a context's cause.
type ending wire.Ending

func (e ending) Error() string { return e.Problem }

// Session is the companion's work. network is given the client before it connects.
func Session(network func(*whatsmeow.Client) Network) companion.Session {
	return func(ctx context.Context, claw *companion.Link) error {
		store.DeviceProps.Os = new("Claw") // its name under Linked devices
		var connecting sync.Mutex
		wire.Connect.Handle(claw, func(_ context.Context, order wire.Order) (wire.Ending, error) {
			connecting.Lock()
			defer connecting.Unlock()
			return (&device{claw: claw, order: order}).run(ctx, network)
		})
		claw.Serve()
		<-ctx.Done()
		connecting.Lock() // the keys are closed first
		return nil
	}
}

func (d *device) run(ctx context.Context, network func(*whatsmeow.Client) Network) (wire.Ending, error) {
	keys, err := openKeys(ctx, d.order.Dir)
	if err != nil {
		return wire.Ending{}, fmt.Errorf("cannot open the WhatsApp keys in %s: %w", d.order.Dir, err)
	}
	d.client = newClient(keys.device)
	d.network = network(d.client)

	err = d.connect(ctx)
	end, ended := errors.AsType[ending](err)
	if d.order.Unlink && !end.Unlinked && ctx.Err() == nil {
		end, ended = ending{Unlinked: true, Problem: "Claw has deleted its keys, but could not tell WhatsApp. Remove Claw on the phone, under Linked devices."}, true
	}
	if ended {
		err = nil
	}
	return wire.Ending(end), errors.Join(text.WithoutURL(err), keys.close(end.Unlinked))
}

func newClient(keys *store.Device) *whatsmeow.Client {
	client := whatsmeow.NewClient(keys, errorLog{})
	client.EnableAutoReconnect = false
	// Together these let a message come again, readable, until a handler has succeeded with it.
	client.SynchronousAck, client.EnableDecryptedEventBuffer = true, true
	// A phone that could not decrypt a reply may ask for it again after this process has ended.
	client.UseRetryMessageStore = true
	client.AutomaticMessageRerequestFromPhone = true
	client.ManualHistorySyncDownload = true // and it is never asked for
	client.SetMediaHTTPClient(&http.Client{Transport: mediaTransport{http.DefaultTransport}})
	return client
}

// connect returns why the connection has ended.
func (d *device) connect(ctx context.Context) error {
	linked := d.client.Store.ID != nil
	switch {
	case !linked && d.order.Unlink:
		return ending{Unlinked: true}
	case !linked && !d.order.Link:
		return ending{Unlinked: true, Problem: "The WhatsApp keys are missing from " + d.order.Dir + ". " + linkAgain}
	}

	ctx, d.end = context.WithCancelCause(ctx)
	defer d.end(nil)
	d.client.BackgroundEventCtx = ctx
	d.login = time.AfterFunc(loginLimit, func() { d.end(errors.New("there was no answer from WhatsApp")) })
	defer d.login.Stop()
	d.account = sync.OnceValues(func() (a account, err error) {
		a = account{number: d.client.Store.GetJID().ToNonAD(), lid: d.client.Store.GetLID().ToNonAD()}
		if a.own, err = wire.Linked.Do(ctx, d.claw, a.number.User); err != nil {
			d.end(err)
		}
		return a, err
	})
	wire.SendText.Handle(d.claw, d.sendText)
	wire.SendFile.Handle(d.claw, d.sendFile)
	wire.Typing.Handle(d.claw, d.typing)
	wire.Fetch.Handle(d.claw, d.fetch)
	d.client.AddEventHandlerWithSuccessStatus(func(event any) bool { return d.handle(ctx, event) })

	if !linked {
		prompts, err := d.client.GetQRChannel(ctx)
		if err != nil {
			return err
		}
		go d.link(ctx, prompts)
	} else if !d.order.Unlink {
		_, _ = d.account() // a failure has ended ctx
	}
	defer d.network.Disconnect()
	if err := d.network.ConnectContext(ctx); err != nil {
		d.end(fmt.Errorf("cannot reach WhatsApp: %w", text.WithoutURL(err)))
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
