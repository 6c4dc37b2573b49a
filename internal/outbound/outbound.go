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
	"golang.org/x/net/http/httpproxy"
)

// ErrRefused is in the error of a request to an address that is not public.
var ErrRefused = errors.New("is not a public address; the owner can permit it in [web].allow")

// Client returns a client that checks every hop before it connects, with a proxy too.
// allow is [web].allow. The client has no time limit of its own: give each request a context.
func Client(allow []string) *http.Client {
	g := &guard{allow: allow, public: ssrf.New(), proxy: httpproxy.FromEnvironment().ProxyFunc()}
	g.direct = &http.Transport{DialContext: g.dial, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxIdleConns: 32}
	g.proxied = g.direct.Clone()
	g.proxied.DialContext = nil // the proxy is the owner's choice, and may well be private
	g.proxied.Proxy = func(r *http.Request) (*url.URL, error) { return g.proxy(r.URL) }
	return &http.Client{Transport: g}
}

type guard struct {
	allow           []string
	public          *ssrf.Guardian
	proxy           func(*url.URL) (*url.URL, error)
	direct, proxied *http.Transport
}

func (g *guard) RoundTrip(r *http.Request) (*http.Response, error) {
	proxy, err := g.proxy(r.URL)
	if err != nil {
		return nil, err
	} else if proxy == nil {
		return g.direct.RoundTrip(r)
	}
	if err := g.checkForProxy(r.Context(), r.URL); err != nil {
		return nil, err
	}
	return g.proxied.RoundTrip(r)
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

// checkForProxy checks all that a name resolves to, since the proxy may pick any of it.
func (g *guard) checkForProxy(ctx context.Context, target *url.URL) error {
	port := target.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[target.Scheme]
	}
	if g.listed(target.Hostname(), port) {
		return nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", target.Hostname())
	for _, address := range addresses {
		err = cmp.Or(err, g.check(address, port))
	}
	return err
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
		domain, wild := strings.CutPrefix(entry, "*")
		return entry == host || wild && strings.HasSuffix(host, domain)
	})
}
