package api

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"claw/internal/text"
)

// maxBody is the size of the largest JSON body.
const maxBody = 1 << 20

// Decode reads a request's JSON body.
func Decode(w http.ResponseWriter, r *http.Request, into any) error {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(into); err != nil {
		return Problem(http.StatusBadRequest, "INVALID_JSON", "The body is not the JSON that this route takes: "+err.Error())
	}
	return nil
}

// ValidID reports whether a client may choose this name for a session or a message.
func ValidID(id string) bool {
	return len(id) <= 64 && strings.Trim(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.") == ""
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
