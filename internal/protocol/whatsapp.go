package protocol

import "time"

// WhatsApp is the answer of the owner's routes for the WhatsApp link:
//
//	GET  /whatsapp?after=REVISION  with after, it waits up to 25 s for another revision
//	POST /whatsapp/link            takes a WhatsAppLink
//	POST /whatsapp/unlink
//
// Both orders answer at once, and the status tells how they go on. Linking a
// channel that is off restarts the gateway, so a client asks again after a failed request.
type WhatsApp struct {
	Revision int64         `json:"revision"`
	State    WhatsAppState `json:"state"`
	Number   string        `json:"number,omitempty"` // of the linked account, in digits
	Use      WhatsAppUse   `json:"use,omitempty"`
	// Problem says what went wrong last, and what to do about it.
	Problem string `json:"problem,omitempty"`
	// Hint points out settings that have no effect.
	Hint string `json:"hint,omitempty"`
	// While it is linking there is soon either the text of a QR code, which is renewed, or a Code to type on the phone.
	QR   string `json:"qr,omitempty"`
	Code string `json:"code,omitempty"`
	// RetryAt is when a link that has stopped is tried again.
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// A WhatsAppState says how the link stands.
type WhatsAppState string

// The states of the link.
const (
	WhatsAppOff        WhatsAppState = "off" // not in [channels].active
	WhatsAppUnlinked   WhatsAppState = "unlinked"
	WhatsAppLinking    WhatsAppState = "linking"
	WhatsAppConnecting WhatsAppState = "connecting"
	WhatsAppConnected  WhatsAppState = "connected"
	WhatsAppStopped    WhatsAppState = "stopped" // linked, but turned away by WhatsApp
	WhatsAppUnlinking  WhatsAppState = "unlinking"
)

// A WhatsAppUse says whose number is linked.
type WhatsAppUse string

// The two set-ups.
const (
	WhatsAppOwn WhatsAppUse = "own" // the owner's: only the chat with themselves counts
	WhatsAppBot WhatsAppUse = "bot" // Claw's alone: paired people write to it
)

// WhatsAppLink orders a link. For an account that is linked, it connects again.
type WhatsAppLink struct {
	// Use, if empty, is what it was when this number was linked last, or else "own".
	Use WhatsAppUse `json:"use,omitempty"`
	// Phone is the account's number, to link by a code in place of a QR code.
	Phone string `json:"phone,omitempty"`
}
