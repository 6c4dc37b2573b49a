package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"claw/internal/model"
	"claw/internal/text"
)

// Failure reads an error that came inside a stream.
func Failure(event []byte) error {
	r := readReport(event)
	return r.classify(r.status, "")
}

// Declined is the error for an answer that the provider withheld.
func Declined(reason string) error {
	return &model.Error{Class: model.BadRequest, Message: "the model gave no answer: " + reason, Hint: "try other words, or /clear"}
}

func refusal(resp *http.Response) *model.Error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxReport)) // the status alone will do
	e := readReport(body).classify(resp.StatusCode, http.StatusText(resp.StatusCode))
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
// A status of 0 is none, and otherwise is the message for a report that has no words.
func (r report) classify(status int, otherwise string) *model.Error {
	message := strings.Join(r.messages, ": ")
	e := &model.Error{Status: status, Message: cmp.Or(message, r.kind, otherwise)}
	says := func(phrases ...string) bool { return text.Mentions(r.labels+message, phrases...) }
	switch {
	case status == http.StatusPaymentRequired,
		says("billing_error", "insufficient_quota", "credit balance is too low", "specified api usage limits", "spend_limit"):
		e.Class = model.Billing
	case status == http.StatusRequestEntityTooLarge, says("request too large for"): // a whole minute's rate limit, so no wait helps
		e.Class = model.Overflow
	case status == http.StatusTooManyRequests, status == 0 && says("rate_limit", "slow_down"):
		e.Class, e.RetryAfter = model.RateLimit, r.quotaWait()
	case status == http.StatusForbidden && says("moderation", "flagged"):
		e.Class = model.BadRequest
	case says("anthropic-workspace-id"):
		e.Class, e.Hint = model.Auth, "make a key for one workspace, or name one in workspace_id"
	case status == http.StatusUnauthorized, status == http.StatusForbidden,
		says("authentication_error", "permission_error", "api_key_invalid", "invalid_api_key"):
		e.Class = model.Auth
	case says("prompt is too long", "context_length_exceeded", "exceeds the context", "maximum context length", "input token count",
		"exceed_context_size", "exceeds the available context", "maximum prompt length", "reduce the length of the messages",
		"than the context length", "exceed context limit", "too large to process", "than the max context size"):
		e.Class = model.Overflow
	case status < 500 && says("bound to a different conversation", "`signature`", "signature in thinking", "`thinking` block", "`redacted_thinking`",
		"thought signature", "encrypted_content", "encrypted content", "item with id 'rs_", "of type 'reasoning'", "'reasoning' item"):
		e.Class = model.BadReasoning
	case status == http.StatusRequestTimeout, status == http.StatusGatewayTimeout:
		e.Class = model.Timeout
	case status >= 500, status == http.StatusConflict, status == 0 && !says("invalid_request", "invalid_prompt"):
		e.Class = model.Overloaded
	default:
		e.Class = model.BadRequest
	}
	if e.Class == model.Overflow {
		e.Window = cmp.Or(r.window, namedWindow(message))
	}
	return e
}

func namedWindow(message string) int {
	// Compiled here, as an overflow is rare and start-up is not.
	pattern := regexp.MustCompile(`(?i)(?:tokens > |\d \+ \d+ > |maximum (?:context|prompt) length is |tokens allowed \(|context size \(|context length of only |\(i?tpm\): limit )(\d{3,9})\b`)
	if match := pattern.FindStringSubmatch(message); match != nil {
		window, _ := strconv.Atoi(match[1])
		return window
	}
	return 0
}

// quotaWait reads the wait from the details of Gemini's 429.
func (r report) quotaWait() (wait time.Duration) {
	if bytes.Contains(r.details, []byte("PerDay")) {
		// It lifts at midnight Pacific: 08:00 UTC, or an hour earlier in summer.
		const day, offset = 24 * time.Hour, 8 * time.Hour
		return time.Until(time.Now().Add(-offset).Truncate(day).Add(day + offset))
	}
	var details []struct{ RetryDelay string }
	_ = json.Unmarshal(r.details, &details) // other APIs have none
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
	failure.Message = cmp.Or(strings.TrimRight(text.Line(failure.Message, 400), ". "), "the server failed, and gave no reason")
	lead := ""
	switch {
	case failure.Class == model.Auth:
		lead, failure.Hint = "the API key was refused", cmp.Or(failure.Hint, "check api_key, or its environment variable")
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
