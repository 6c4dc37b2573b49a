package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"claw/internal/model"
	"claw/internal/text"
)

// A report is an error as any of the APIs writes it.
type report struct {
	Message string
	Type    string
	Code    any // a word, or an HTTP status
	Status  any
	Window  int             `json:"n_ctx"`
	Details json.RawMessage // Gemini's list, or Anthropic's object
	Error   json.RawMessage // a report or a string, where this is only the envelope
}

func readReport(data []byte) (r report) {
	data = bytes.TrimSpace(data)
	var list []json.RawMessage
	if json.Unmarshal(data, &list) == nil && len(list) > 0 {
		data = list[0]
	}
	if !json.Valid(data) {
		if !bytes.HasPrefix(data, []byte("<")) { // a proxy's page says nothing that its status does not
			r.Message = string(data)
		}
		return r
	}
	if json.Unmarshal(data, &r.Message) != nil {
		_ = json.Unmarshal(data, &r) // a field of another type is skipped, and the rest is still read
	}
	if Present(r.Error) {
		return readReport(r.Error)
	}
	if strings.HasPrefix(r.Message, `{"error"`) { // Ollama passes llama.cpp's report on as text
		return readReport([]byte(r.Message))
	}
	return r
}

// Present reports whether a field was there, and not null.
func Present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

// Failure reads an error that came inside a stream.
func Failure(event []byte) error {
	r := readReport(event)
	status, _ := r.Code.(float64)
	return r.classify(int(status))
}

// Declined is the error for an answer that the provider withheld.
func Declined(reason string) error {
	return &model.Error{Class: model.BadRequest, Message: "the model gave no answer: " + reason, Hint: "try other words, or /clear"}
}

func refusal(resp *http.Response) *model.Error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status alone will do
	r := readReport(body)
	r.Message = cmp.Or(r.Message, http.StatusText(resp.StatusCode))
	e := r.classify(resp.StatusCode)
	e.Unbilled = true
	e.RetryAfter = cmp.Or(e.RetryAfter, retryAfter(resp.Header))
	return e
}

func retryAfter(header http.Header) time.Duration {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return max(wait, 0)
	}
	if wait, err := time.ParseDuration(header.Get("Retry-After") + "s"); err == nil {
		return max(wait, 0)
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

// classify goes by status and code, and by wording only where the APIs offer nothing else.
func (r report) classify(status int) *model.Error {
	all := strings.ToLower(fmt.Sprint(r.Type, " ", r.Code, " ", r.Status, " ", r.Message, " ", string(r.Details)))
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(all, phrase) })
	}
	e := &model.Error{Status: status, Message: cmp.Or(r.Message, r.Type, "the server reported an error")}
	switch {
	case status == http.StatusPaymentRequired,
		says("billing_error", "insufficient_quota", "credit balance is too low", "specified api usage limits", "spend_limit"):
		e.Class = model.Billing
	case status == http.StatusTooManyRequests, status == 0 && says("rate_limit", "slow_down"):
		e.Class, e.RetryAfter = model.RateLimit, r.quotaWait()
	case status == http.StatusForbidden && says("moderation", "flagged"):
		e.Class = model.BadRequest
	case status == http.StatusUnauthorized, status == http.StatusForbidden,
		says("authentication_error", "permission_error", "api_key_invalid", "invalid_api_key"):
		e.Class = model.Auth
	case status == http.StatusRequestEntityTooLarge,
		says("prompt is too long", "context_length_exceeded", "exceeds the context", "maximum context length", "input token count",
			"exceed_context_size", "exceeds the available context", "maximum prompt length", "reduce the length of the messages",
			"than the context length", "exceed context limit", "too large to process", "than the max context size"):
		e.Class, e.Window = model.Overflow, cmp.Or(r.Window, namedWindow(all))
	case status < 500 && says("bound to a different conversation", "`signature`", "`thinking` block", "`redacted_thinking`", "thought signature",
		"encrypted_content", "encrypted content", "item with id 'rs_", "of type 'reasoning'", "'reasoning' item"):
		e.Class = model.BadReasoning
	case status == http.StatusRequestTimeout, status == http.StatusGatewayTimeout:
		e.Class = model.Timeout
	case status >= 500, status == http.StatusConflict, status == 0 && !says("invalid_request", "invalid_prompt"):
		e.Class = model.Overloaded
	default:
		e.Class = model.BadRequest
	}
	return e
}

func namedWindow(message string) int {
	// Compiled here, as an overflow is rare and start-up is not.
	pattern := regexp.MustCompile(`(?:tokens > |\d \+ \d+ > |maximum (?:context|prompt) length is |tokens allowed \(|context size \(|context length of only )(\d{3,9})\b`)
	if match := pattern.FindStringSubmatch(message); match != nil {
		window, _ := strconv.Atoi(match[1])
		return window
	}
	return 0
}

// quotaWait reads the wait from the details of Gemini's 429.
func (r report) quotaWait() (wait time.Duration) {
	if bytes.Contains(r.Details, []byte("PerDay")) {
		// It lifts at midnight Pacific: 08:00 UTC, or an hour earlier in summer.
		const day, offset = 24 * time.Hour, 8 * time.Hour
		return time.Until(time.Now().Add(-offset).Truncate(day).Add(day + offset))
	}
	var details []struct{ RetryDelay string }
	_ = json.Unmarshal(r.Details, &details) // other APIs have none
	for _, detail := range details {
		delay, _ := time.ParseDuration(detail.RetryDelay)
		wait = max(wait, delay)
	}
	return wait
}

// explain makes an error fit for a person: one line, no key, and the next step.
func (e *Endpoint) explain(failure *model.Error) error {
	if len(e.Key) >= 6 { // a shorter one is a placeholder, and may well be a word
		failure.Message = strings.ReplaceAll(failure.Message, e.Key, "[key]")
	}
	failure.Message = strings.TrimSuffix(text.Line(failure.Message, 400), ".")
	lead := ""
	switch {
	case failure.Class == model.Auth:
		lead, failure.Hint = "the API key was refused", "check api_key, or its environment variable"
	case failure.Class == model.Billing:
		lead, failure.Hint = "out of credit", "add credit or raise the limit at the provider"
	case failure.Class == model.RateLimit:
		lead = "rate limited"
	case failure.Class == model.Overflow:
		lead = "too long for the model"
	case failure.Status == http.StatusNotFound:
		lead, failure.Hint = fmt.Sprintf("model %q was not found at %s", e.Model, e.host()), cmp.Or(e.NotFound, "check model and base_url")
	case failure.Status/100 == 3:
		lead, failure.Hint = e.host()+" redirects elsewhere", "set base_url to the final address"
	case failure.Status > 0:
		lead = "HTTP " + strconv.Itoa(failure.Status)
	}
	if lead != "" {
		failure.Message = lead + ": " + failure.Message
	}
	return failure
}
