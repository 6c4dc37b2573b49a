package outbound

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

func TestOnlyPublicOrListedAddressesPass(t *testing.T) {
	g := Client([]string{"192.168.7.0/24", "10.0.0.1:8080", "[fd00::1]:8080"}).Transport.(*guard)
	for address, want := range map[string]bool{ // judged, never dialled
		"8.8.8.8:80": true, "[2606:4700::1]:443": true, "192.168.7.9:80": true, "10.0.0.1:8080": true, "[fd00::1]:8080": true,
		"10.0.0.1:80": false, "192.168.8.1:80": false, "127.0.0.2:80": false, "0.0.0.0:80": false, "169.254.1.1:80": false,
		"100.64.0.1:80": false, "[::1]:80": false, "[::ffff:127.0.0.1]:80": false, "[fe80::1%eth0]:80": false, "[64:ff9b::7f00:1]:80": false,
	} {
		port := address[strings.LastIndex(address, ":")+1:]
		if err := g.check(netip.MustParseAddrPort(address).Addr(), port); (err == nil) != want {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

// through returns a client that uses a proxy, or none for "", whatever the environment says.
func through(proxy string, allow ...string) *http.Client {
	client := Client(allow)
	client.Transport.(*guard).proxy = func(*http.Request) (*url.URL, error) {
		if proxy == "" {
			return nil, nil
		}
		return url.Parse(proxy)
	}
	return client
}

func TestEachHopIsCheckedBeforeConnectingWithAProxyToo(t *testing.T) {
	var reached atomic.Int32
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer private.Close()
	// It is the permitted page, and the proxy that serves it under a name.
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else if r.URL.Path != "/fine" {
			reached.Add(1)
		}
		_, _ = io.WriteString(w, "served")
	}))
	defer page.Close()
	for start, proxy := range map[string]string{page.URL: "", "http://page.test": page.URL} {
		client := through(proxy, page.Listener.Addr().String(), "*.test")
		response, err := client.Get(start + "/?to=/fine")
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		for _, host := range []string{"127.0.0.1", "localhost", "LOCALHOST", "[::ffff:127.0.0.1]"} {
			_, err := client.Get(start + "/?to=" + strings.Replace(private.URL, "127.0.0.1", host, 1)) //nolint:bodyclose // there is none
			if !errors.Is(err, ErrRefused) || reached.Load() > 0 {
				t.Fatalf("proxy %q, %s: got %v, and %d requests", proxy, host, err, reached.Load())
			}
		}
	}
}

func TestNameThatTurnsPrivateForTheProxyGetsNoRequest(t *testing.T) {
	var reached atomic.Int32
	count := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	site, private := httptest.NewTLSServer(count), httptest.NewServer(count)
	defer site.Close()
	defer private.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			count(w, r) // it would be passed on
			return
		}
		to := map[string]*httptest.Server{"example.com:443": site, "fickle.example:443": private}[r.Host]
		far, err := net.Dial("tcp", to.Listener.Addr().String())
		if err != nil {
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(far, near) //nolint:errcheck // the tunnel ends
		_, _ = io.Copy(near, far)
	}))
	defer proxy.Close()
	client := through(proxy.URL)
	g := client.Transport.(*guard)
	g.proxied.TLSClientConfig = site.Client().Transport.(*http.Transport).TLSClientConfig
	g.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("8.8.8.8")}, nil // judged, never dialled
	}
	_, err := client.Get("http://fickle.example/") //nolint:bodyclose // there is none
	if err == nil || !strings.Contains(err.Error(), "[web].allow") || reached.Load() > 0 {
		t.Fatalf("got %v, and %d requests", err, reached.Load())
	}
	for _, address := range []string{"http://example.com/", "http://example.com:80/"} {
		response, err := client.Get(address)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
	}
}
