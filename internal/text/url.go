package text

import (
	"errors"
	"net/url"
)

// IsWebAddress reports whether s is an http or https address with a host.
func IsWebAddress(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// WithoutURL is the cause of a failed request without its address, which may hold a secret.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
