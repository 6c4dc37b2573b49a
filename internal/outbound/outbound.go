// Package outbound fetches addresses that users and models choose, and keeps
// them off this computer and its private networks.
package outbound

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"code.dny.dev/ssrf"
)

// ErrRefused is in the error of a request to an address that is not public.
var ErrRefused = errors.New("is not a public address; the owner can permit it in [web].allow")

// Client returns a client that checks every hop before it connects, with a proxy too.
// allow is [web].allow. The client has no time limit of its own: give each request a context.
func Client(allow []string) *http.Client {
	g := &guard{allow: allow, public: ssrf.New(), lookup: net.DefaultResolver.LookupNetIP, proxy: http.ProxyFromEnvironment}
	g.direct = &http.Transport{DialContext: g.dial, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxIdleConns: 32}
	g.proxied = g.direct.Clone()
	g.proxied.DialContext = nil // the proxy is the owner's choice, and may well be private
	g.proxied.Proxy = func(r *http.Request) (*url.URL, error) { return r.Context().Value(proxyKey{}).(*url.URL), nil }
	return &http.Client{Transport: g}
}

type guard struct {
	allow           []string
	public          *ssrf.Guardian
	lookup          func(ctx context.Context, network, host string) ([]netip.Addr, error)
	proxy           func(*http.Request) (*url.URL, error)
	direct, proxied *http.Transport
}

// proxyKey holds the proxy of a request, which is chosen before its scheme may change.
type proxyKey struct{}

func (g *guard) RoundTrip(r *http.Request) (*http.Response, error) {
	proxy, err := g.proxy(r)
	if err != nil {
		return nil, err
	} else if proxy == nil {
		return g.direct.RoundTrip(r)
	}
	return g.throughProxy(r.Clone(context.WithValue(r.Context(), proxyKey{}, proxy)))
}

// throughProxy checks all that a name resolves to. The proxy looks the name up again and may be told
// a private address, so a name is asked over TLS alone: no server but its own then gets the request.
func (g *guard) throughProxy(r *http.Request) (*http.Response, error) {
	host, port := r.URL.Hostname(), cmp.Or(r.URL.Port(), map[string]string{"http": "80", "https": "443"}[r.URL.Scheme])
	if g.listed(host, port) {
		return g.proxied.RoundTrip(r)
	}
	addresses, err := g.lookup(r.Context(), "ip", host)
	for _, address := range addresses {
		err = cmp.Or(err, g.check(address, port))
	}
	if err != nil {
		return nil, err
	}
	if _, err := netip.ParseAddr(host); err == nil || r.URL.Scheme != "http" {
		return g.proxied.RoundTrip(r)
	}
	r.URL.Scheme, r.URL.Host, r.Host = "https", strings.TrimSuffix(r.URL.Host, ":80"), ""
	response, err := g.proxied.RoundTrip(r)
	if err != nil {
		err = fmt.Errorf("through a proxy, %s is asked over https unless [web].allow lists it: %w", host, err)
	}
	return response, err
}

// dial checks the very address that it connects to, so a name cannot change its mind after the check.
func (g *guard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 15 * time.Second}
	if host, port, _ := net.SplitHostPort(address); !g.listed(host, port) {
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			target, err := netip.ParseAddrPort(resolved)
			return cmp.Or(err, g.check(target.Addr(), strconv.Itoa(int(target.Port()))))
		}
	}
	return dialer.DialContext(ctx, network, address)
}

func (g *guard) check(address netip.Addr, port string) error {
	address = address.Unmap()
	if g.listed(address.String(), port) || g.public.SafeAddr(address) == nil {
		return nil
	}
	return fmt.Errorf("%s %w", address, ErrRefused)
}

// listed reports whether the owner allows a name or an address.
func (g *guard) listed(host, port string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return slices.ContainsFunc(g.allow, func(entry string) bool {
		if network, err := netip.ParsePrefix(entry); err == nil {
			address, err := netip.ParseAddr(host)
			return err == nil && network.Contains(address)
		}
		if name, only, err := net.SplitHostPort(entry); err == nil && only == port {
			entry = name
		}
		if domain, wild := strings.CutPrefix(entry, "*"); wild {
			return strings.HasSuffix(host, domain)
		}
		return entry == host
	})
}
