package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/mdp/qrterminal/v3"

	"claw/internal/clock"
	"claw/internal/protocol"
)

type whatsappCommand struct {
	Link   whatsappLink   `cmd:"" help:"Link a WhatsApp account to the gateway, or connect it again."`
	Status whatsappStatus `cmd:"" help:"Print how the link stands."`
	Unlink whatsappUnlink `cmd:"" help:"Log the gateway out of WhatsApp and delete its keys."`
}

type whatsappLink struct {
	Own   bool   `xor:"use" help:"The number is your own: Claw answers only in your chat with yourself (the default for a new number)."`
	Bot   bool   `xor:"use" help:"The number is Claw's alone: it answers paired people, in groups too."`
	Phone string `placeholder:"NUMBER" help:"Link by a code typed on the phone with this number, not by QR code."`
	JSON  bool   `help:"Print each change of the status as a line of JSON."`
}

func (c whatsappLink) Run(e *env) error {
	order := protocol.WhatsAppLink{Phone: c.Phone}
	if c.Bot {
		order.Use = protocol.WhatsAppBot
	} else if c.Own {
		order.Use = protocol.WhatsAppOwn
	}
	show := showLinking
	if c.JSON {
		show = func(status protocol.WhatsApp) error { return emit(status) }
	}
	status, err := orderWhatsApp(e, "link", order, show)
	switch {
	case err != nil:
	case status.State == protocol.WhatsAppConnecting:
		err = errors.New(status.Problem + "; the account is linked, and Claw keeps trying")
	case status.State != protocol.WhatsAppConnected:
		err = errors.New(cmp.Or(status.Problem, "linking was called off"))
	}
	if err != nil && c.JSON {
		return report(nil, err)
	}
	return err
}

func showLinking(status protocol.WhatsApp) error {
	const menu = "On the phone, open WhatsApp > Settings > Linked devices > Link a device"
	switch {
	case status.QR != "":
		fmt.Println(menu + ", and scan:")
		qrterminal.GenerateHalfBlock(status.QR, qrterminal.L, os.Stdout)
		fmt.Println("Waiting for the phone...")
	case status.Code != "":
		fmt.Printf("%s > Link with phone number instead, and type: %s\nWaiting for the phone...\n", menu, status.Code)
	case status.State != protocol.WhatsAppConnected:
	case status.Use == protocol.WhatsAppBot:
		fmt.Printf("✔ Linked +%s as Claw's number.\nTo talk to it, type `pair` in Claw and send `verify CODE` to that number from your own.\n", status.Number)
	default:
		fmt.Printf("✔ Linked +%s as your own number.\nTalk to Claw in your chat with yourself; it answers nobody else.\n%s\n", status.Number,
			cmp.Or(status.Hint, "If the number is Claw's alone, run `claw whatsapp link --bot`."))
	}
	return nil
}

type whatsappStatus struct{}

func (whatsappStatus) Run(e *env) error { return e.show(http.MethodGet, "/whatsapp", nil) }

type whatsappUnlink struct{}

func (whatsappUnlink) Run(e *env) error {
	status, err := orderWhatsApp(e, "unlink", nil, func(protocol.WhatsApp) error { return nil })
	if err == nil && status.State != protocol.WhatsAppUnlinked {
		err = errors.New(cmp.Or(status.Problem, "unlinking was called off"))
	}
	return report(status, err)
}

// orderWhatsApp gives an order, shows each status that follows, and returns its outcome.
func orderWhatsApp(e *env, order string, body any, show func(protocol.WhatsApp) error) (status protocol.WhatsApp, err error) {
	err = e.do(http.MethodPost, "/whatsapp/"+order, body, &status)
	for err == nil {
		if err = show(status); err != nil || !underWay(status) {
			break
		}
		status, err = nextStatus(e, status.Revision)
	}
	return status, err
}

func underWay(status protocol.WhatsApp) bool {
	if status.State == protocol.WhatsAppConnecting {
		return status.Problem == ""
	}
	return status.State == protocol.WhatsAppLinking || status.State == protocol.WhatsAppUnlinking
}

// nextStatus waits for another revision, and sits out the restart that turns the channel on.
func nextStatus(e *env, after int64) (protocol.WhatsApp, error) {
	const restartLimit = time.Minute
	answered := time.Now()
	for {
		var status protocol.WhatsApp
		err := e.do(http.MethodGet, fmt.Sprint("/whatsapp?after=", after), nil, &status)
		if err == nil && status.State == protocol.WhatsAppOff {
			err = errors.New(status.Problem)
		}
		switch {
		case err == nil && status.Revision == after:
			answered = time.Now()
		case err == nil || time.Since(answered) > restartLimit || !clock.Sleep(e.ctx, startupPoll):
			return status, err
		}
	}
}
