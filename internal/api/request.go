package api

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"claw/internal/access"
	"claw/internal/text"
)

// HandleIf is Handle for those who have a permission.
func (s *Server) HandleIf(need access.Permission, pattern string, handle func(http.ResponseWriter, *http.Request, Caller) error) {
	s.Handle(pattern, func(w http.ResponseWriter, r *http.Request, caller Caller) error {
		if err := s.Gateway.Actions.Policy.Check(caller.User, need); err != nil {
			return err
		}
		return handle(w, r, caller)
	})
}

// Invalid is the error for a request that makes no sense.
func Invalid(format string, args ...any) error {
	return Problem(http.StatusBadRequest, "INVALID_ARGS", fmt.Sprintf(format, args...))
}

// Param is a wildcard of the route or else a value of the query, fit to be given to the database.
func Param(r *http.Request, name string) string {
	value := r.PathValue(name)
	if value == "" {
		value = r.URL.Query().Get(name)
	}
	return text.Clean(strings.TrimSpace(value))
}

// Count reads a positive number from the query, and lowers it to most.
func Count(r *http.Request, name string, usual, most int) (int, error) {
	given := Param(r, name)
	if given == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(given)
	if err != nil || n < 1 {
		return 0, Invalid("%s must be a whole number of 1 or more", name)
	}
	return min(n, most), nil
}

// Origin is the gateway's address for links that the sender of a request will follow.
func (s *Server) Origin(r *http.Request) string {
	if s.Config.PublicURL != "" {
		return s.Config.PublicURL
	}
	return "http://" + r.Host
}
