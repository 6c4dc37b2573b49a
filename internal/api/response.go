package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"claw/internal/chat"
	"claw/internal/protocol"
	"claw/internal/store"
)

// Respond writes a value as JSON.
func Respond(w http.ResponseWriter, value any) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	return json.NewEncoder(w).Encode(value)
}

// Result is Respond, unless there is an error to return.
func Result(w http.ResponseWriter, value any, err error) error {
	if err != nil {
		return err
	}
	return Respond(w, value)
}

// Problem is an error to show the client. Clients take "expired" and "authenticated"
// in a message to mean that they must log in, so only a 401 may say either.
func Problem(status int, code, message string) error {
	return &protocol.Problem{Status: status, Code: code, Message: message}
}

// Missing puts store.ErrNotFound into words about a thing, and leaves other errors as they are.
func Missing(thing string, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return Problem(http.StatusNotFound, "NOT_FOUND", "That "+thing+" does not exist, or is not yours.")
	}
	return err
}

// Invalid is the error for a request that makes no sense.
func Invalid(format string, args ...any) error {
	return Problem(http.StatusBadRequest, "INVALID_ARGS", fmt.Sprintf(format, args...))
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	problem, ok := errors.AsType[*protocol.Problem](err)
	switch {
	case ok:
	case errors.Is(err, store.ErrNotFound):
		problem = &protocol.Problem{Status: http.StatusNotFound, Code: "NOT_FOUND", Message: "Not found"}
	case errors.Is(err, chat.Denied):
		problem = &protocol.Problem{Status: http.StatusForbidden, Code: string(chat.Denied), Message: err.Error()}
	case errors.Is(err, chat.Refused):
		problem = &protocol.Problem{Status: http.StatusBadRequest, Code: "INVALID_ARGS", Message: err.Error()}
	case store.Unavailable(err):
		problem = &protocol.Problem{Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE", Message: "Claw cannot do this now: " + store.Explain(err) + "."}
	default:
		if r.Context().Err() == nil {
			slog.Error("a request failed", "route", r.Pattern, "error", err)
		}
		problem = &protocol.Problem{Status: http.StatusInternalServerError, Code: "INTERNAL", Message: "The request failed; the gateway's log has the cause."}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // the client has gone
}
