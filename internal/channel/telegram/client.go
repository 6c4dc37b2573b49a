package telegram

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/text"
)

const (
	pollSeconds   = 50 // the longest that Telegram holds a poll
	callTimeout   = (pollSeconds + 15) * time.Second
	uploadTimeout = 10 * time.Minute
	maxResponse   = 32 << 20
)

// A client calls the Bot API. The token is part of every URL, so requests go
// straight to the transport: an http.Client would put the URL into its errors,
// and into the Referer of a redirect.
type client struct {
	transport   *http.Transport
	base, token string
}

func newClient(cfg config.Telegram) client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	transport.DisableCompression = true
	// All calls share one HTTP/2 connection, which a change of network leaves open and silent. A sound one answers each poll.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: (pollSeconds + 5) * time.Second}
	return client{transport, cfg.APIURL, cfg.BotToken}
}

// A refusal is the Bot API's own answer to a call that it will not carry out.
type refusal struct {
	Code        int    `json:"error_code"`
	Description string `json:"description"`
	Parameters  struct {
		RetryAfter int   `json:"retry_after"`
		MigrateTo  int64 `json:"migrate_to_chat_id"`
	} `json:"parameters"`
}

func (r *refusal) Error() string {
	if r.Code == http.StatusUnauthorized {
		return "Telegram does not accept the bot token: it is wrong or was revoked. Get a new one from @BotFather and set bot_token in [channels.telegram]"
	}
	return fmt.Sprintf("Telegram answered %d: %s", r.Code, r.Description)
}

// refused reports whether err is a refusal with this code and, if any are given, one of these phrases.
// The Bot API tells the causes of one code apart in no other way.
func refused(err error, code int, phrases ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.Code == code && (len(phrases) == 0 || text.Mentions(r.Description, phrases...))
}

// call sends parameters as JSON. The result may be nil.
func (c client) call(ctx context.Context, method string, parameters, result any) error {
	body, err := json.Marshal(parameters)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.post(ctx, method, "application/json", bytes.NewReader(body), result)
}

// upload sends parameters as a form, with a file that is never held in memory.
func (c client) upload(ctx context.Context, method string, parameters any, field, name string, file io.Reader) error {
	encoded, err := json.Marshal(parameters)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return err
	}
	var frame bytes.Buffer // cannot fail to be written to
	form := multipart.NewWriter(&frame)
	for key, raw := range fields {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw)
		}
		_ = form.WriteField(key, value)
	}
	_, _ = form.CreateFormFile(field, text.Line(name, 255))
	headSize := frame.Len()
	_ = form.Close()
	head := bytes.NewReader(frame.Next(headSize))

	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	return c.post(ctx, method, form.FormDataContentType(), io.MultiReader(head, file, &frame), nil)
}

func (c client) post(ctx context.Context, method, contentType string, body io.Reader, result any) error {
	response, err := c.do(ctx, http.MethodPost, "/bot"+c.token+"/"+method, contentType, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	if err != nil {
		return fmt.Errorf("reading Telegram's answer: %w", err)
	}
	answer := struct {
		OK     bool `json:"ok"`
		Result any  `json:"result"`
		refusal
	}{Result: result}
	if result == nil {
		answer.Result = new(ignored)
	}
	err = json.Unmarshal(content, &answer)
	switch {
	case answer.OK: // even with a field of an unforeseen type: one odd update must not block all behind it
		return nil
	case response.StatusCode == http.StatusRequestEntityTooLarge: // comes from the web server in front of the API
		return &refusal{Code: response.StatusCode, Description: "the file is too big"}
	case err != nil || answer.Code == 0:
		return fmt.Errorf("%s got HTTP %d, but not an answer of Telegram's Bot API; check api_url", method, response.StatusCode)
	case answer.Code == http.StatusTooManyRequests:
		return gateway.RetryAfter(time.Duration(max(answer.Parameters.RetryAfter, 1)) * time.Second)
	case answer.Code == http.StatusNotFound && (method == "getMe" || method == "getUpdates"): // a malformed token
		answer.Code = http.StatusUnauthorized
	}
	answer.Description = text.Line(c.redact(answer.Description), 300)
	return &answer.refusal
}

type ignored struct{}

func (ignored) UnmarshalJSON([]byte) error { return nil }

func (c client) do(ctx context.Context, verb, path, contentType string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, verb, c.base+path, body)
	if err != nil {
		return nil, errors.New("api_url and bot_token do not make a valid address")
	}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Telegram: %s", c.redact(err.Error()))
	}
	return response, nil
}

// redact hides the secret half of the token, which a proxy may quote.
func (c client) redact(s string) string {
	return strings.ReplaceAll(s, c.token[strings.IndexByte(c.token, ':')+1:], "[token]")
}
