// Package wire is what the model APIs share: the HTTP exchange, the reading of
// streams and errors, and the encoding of a request from pieces that are kept.
package wire

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// NewClient returns the HTTP client for all providers.
func NewClient() *http.Client {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	buffers := &sync.Pool{New: func() any { return new([64 << 10]byte) }}
	return &http.Client{
		// A redirect would carry the key to wherever it points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return pooledConn{conn, buffers}, nil
			},
			ForceAttemptHTTP2:   true,
			HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 1024,
			IdleConnTimeout:     90 * time.Second,
			DisableCompression:  true,
		},
	}
}

// A pooledConn spares each request the buffer that io.Copy would allocate for its body.
type pooledConn struct {
	net.Conn
	buffers *sync.Pool
}

func (c pooledConn) ReadFrom(r io.Reader) (int64, error) {
	buffer := c.buffers.Get().(*[64 << 10]byte)
	defer c.buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, buffer[:])
}
