// Package wire declares the calls between claw and claw-whatsapp.
//
// One run of the companion is one connection to WhatsApp. A person is named by
// the digits of their phone number or by "…@lid", and a group by "…@g.us".
package wire

import (
	"time"

	"claw/internal/chat"
	"claw/internal/companion"
)

// Program is the companion's name.
const Program = "claw-whatsapp"

// Calls to the companion.
const (
	// Connect lasts as long as the connection, and returns how WhatsApp or the order ended it.
	// After an error it is worth trying again soon.
	Connect  companion.Call[Order, Ending]              = "connect"
	SendText companion.Call[Outgoing, companion.None]   = "send-text"
	SendFile companion.Upload[Outgoing, companion.None] = "send-file"
	Typing   companion.Call[string, companion.None]     = "typing" // in a chat
	Fetch    companion.Download[string]                 = "fetch"  // a chat.File's Ref
)

// Calls to claw.
const (
	Show companion.Call[Prompt, companion.None] = "show"
	// Linked gives the account's number before any message, and asks whether it is the owner's own.
	Linked    companion.Call[string, bool]                   = "linked"
	Connected companion.Call[companion.None, companion.None] = "connected"
	// Receive must succeed before WhatsApp is told that the message has arrived.
	Receive companion.Call[Incoming, companion.None] = "receive"
)

// Refused is the code of an error that no retry can mend.
const Refused = "refused"

// An Order says what a connection is for.
type Order struct {
	Dir    string // holds the keys
	Link   bool   // link an account if there is none
	Phone  string // by a code for this number, not by QR code
	Unlink bool
}

// An Ending says why there is no point in connecting again soon.
type Ending struct {
	Problem  string        // for the owner; empty if all went as ordered
	Unlinked bool          // there are no keys
	Wait     time.Duration // until the next try; 0 if it takes the owner
}

// A Prompt is what the owner needs for linking: one of the two.
type Prompt struct{ QR, Code string }

// A Person is known by at least one of WhatsApp's two names.
type Person struct{ Number, LID string }

// Incoming is a message for Claw. Its ID is unique only for its sender and chat, and claw works out its address and source.
type Incoming struct {
	chat.Message
	Author Person
}

// Outgoing is one message to send. The same ID gives the same WhatsApp message.
type Outgoing struct {
	ID, Chat, Text string
	File           *chat.File
}
