package telegram

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"claw/internal/config"
)

// After a change of network a connection takes what is written and brings nothing. HTTP/2 would use it for every call.
func TestAConnectionThatHasGoneSilentIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(config.Telegram{APIURL: "http://127.0.0.1", BotToken: "1:secret"})
		c.transport.Protocols = new(http.Protocols)
		c.transport.Protocols.SetUnencryptedHTTP2(true)
		var dials atomic.Int32
		c.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			dials.Add(1)
			near, far := net.Pipe()
			t.Cleanup(func() { near.Close() })
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		for ctx.Err() == nil {
			_ = c.call(ctx, "getUpdates", struct{}{}, nil)
		}
		if dials.Load() < 2 {
			t.Error("all calls went over the dead connection")
		}
	})
}
