package protocol

import "time"

// An Envelope wraps the answer to /auth/login-code, the only one that has it.
type Envelope[T any] struct {
	Code int `json:"code"` // always 0
	Data T   `json:"data"`
}

// A LoginRequest starts a login.
type LoginRequest struct {
	Channel string `json:"channel,omitempty"` // "code", which is the default, "telegram" or "whatsapp"
	Client  string `json:"client,omitempty"`  // what is being signed in, in its own words
}

// A LoginTicket is a login that waits for its user's yes.
type LoginTicket struct {
	Secret    string    `json:"code"`       // fetches the tokens, so it is never shown
	ShortCode string    `json:"short_code"` // for the user to send from a paired chat
	URL       string    `json:"login_url,omitempty"`
	Channel   string    `json:"channel"`
	ExpiresAt time.Time `json:"expires_at"`
}

// A LoginState says how far a login has come.
type LoginState int

// The states of a login.
const (
	LoginDone    LoginState = 0
	LoginOver    LoginState = 4008 // too old, denied, used or unknown
	LoginClaimed LoginState = 4012 // its code has come, but not yet the yes
	LoginWaiting LoginState = 4013
)

// A LoginPoll answers /auth/poll. Only LoginDone comes with the rest.
type LoginPoll struct {
	State LoginState `json:"code"`
	*Tokens
	DisplayName string `json:"display_name,omitempty"`
}

// A Balance is what a user can still spend now, in US dollars, and their plan.
type Balance struct {
	DisplayName string  `json:"display_name"`
	Credits     float64 `json:"credits"`
	Membership  string  `json:"membership"`
}

// A Profile answers /me.
type Profile struct {
	UserID string `json:"user_id"`
	Balance
	Rank        string      `json:"rank"`
	Channels    []string    `json:"channels"`
	Preferences Preferences `json:"preferences"`
	CreatedAt   time.Time   `json:"created_at"`
}

// Preferences are a user's choices. Null is the gateway's default.
type Preferences struct {
	Model    *string `json:"model"`
	Language *string `json:"language"`
	Timezone *string `json:"timezone"`
	City     *string `json:"city"`
}

// A Download says where a file can be fetched without a token, for a while.
type Download struct {
	URL       string    `json:"url"`
	Filename  string    `json:"filename"`
	Size      int64     `json:"size"`
	ExpiresAt time.Time `json:"expires_at"`
}

// An Activity is one entry of the feed.
type Activity struct {
	ID         string    `json:"id"`
	CreatedAt  time.Time `json:"created_at"` // unique, so it is also the cursor
	Category   string    `json:"category"`
	Action     string    `json:"action"`
	Verb       Verb      `json:"verb"`
	Actor      Actor     `json:"actor"`
	Target     Target    `json:"target"`
	Visibility string    `json:"visibility"`
	// TopicID is the activity that began this one's thread, and ParentID the one that it answers or reports.
	TopicID  string `json:"topic_id,omitempty"`
	ParentID string `json:"parent_id,omitempty"`
}

// The values of Activity.Visibility.
const (
	Public  = "public"
	Private = "private"
)

// A Verb words an action.
type Verb struct {
	English string `json:"en"`
}

// An Actor is the role that did something. A user's own role has the user's id.
type Actor struct {
	RoleID      string `json:"role_id"`
	UserID      string `json:"user_id"`
	DisplayName string `json:"display_name"`
}

// A Target is what an activity is about.
type Target struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Label  string `json:"label"`
	Detail string `json:"detail,omitempty"`
	URL    string `json:"url,omitempty"`
}

// A FeedFrame is a frame on the activity socket, in either direction.
type FeedFrame struct {
	Type     string    `json:"type"`
	Channel  string    `json:"channel,omitempty"`
	Replay   bool      `json:"replay,omitempty"`
	Activity *Activity `json:"activity,omitempty"`
	TopicID  string    `json:"topic_id,omitempty"`
}

// The types of FeedFrame.
const (
	Broadcast      = "broadcast"
	ReplayDone     = "replay_done"
	SubscribeTopic = "subscribe_topic"
	Subscribed     = "subscribed"
)

// A Check is one finding of `claw doctor` about the gateway's own parts.
type Check struct {
	Check   string `json:"check"`
	OK      bool   `json:"ok"`
	Name    string `json:"name,omitempty"`
	Message string `json:"message,omitempty"`
}

// Checked is the finding about a part, which has a fault unless err is nil.
func Checked(check, name string, err error) Check {
	if err != nil {
		return Check{Check: check, Name: name, Message: err.Error()}
	}
	return Check{Check: check, Name: name, OK: true}
}
