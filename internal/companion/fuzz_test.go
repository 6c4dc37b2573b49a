package companion

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/yamux"
)

type echoed struct{ Text, File []byte }

const echo Upload[[]byte, echoed] = "echo"

func serveEcho(l *Link) {
	echo.Handle(l, func(_ context.Context, text []byte, file io.Reader) (echoed, error) {
		if refusal, refused := strings.CutPrefix(string(text), "no "); refused {
			return echoed{}, &Error{Code: "no", Message: refusal}
		}
		content, err := io.ReadAll(file)
		return echoed{text, content}, err
	})
	l.Serve()
}

func linked(t testing.TB) (near, far *Link) {
	a, b := net.Pipe()
	t.Cleanup(func() { _ = a.Close() })
	return newLink(a, yamux.Client), newLink(b, yamux.Server)
}

func FuzzACallArrivesAsItWasSent(f *testing.F) {
	f.Add([]byte("a\nb"), []byte("\n{}\r\n0\r\n\r\n"))
	f.Add([]byte("no thanks"), bytes.Repeat([]byte("x"), 5000))
	f.Add([]byte{}, []byte{})
	near, far := linked(f)
	serveEcho(far)
	f.Fuzz(func(t *testing.T, text, file []byte) {
		got, err := echo.Do(t.Context(), near, text, bytes.NewReader(file))
		if bytes.HasPrefix(text, []byte("no ")) {
			if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Code != "no" {
				t.Fatalf("the refusal came as %v", err)
			}
		} else if err != nil || !bytes.Equal(got.Text, text) || !bytes.Equal(got.File, file) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzAMalformedCallIsRefusedWithItsCause(f *testing.F) {
	for _, body := range []string{"\"eA==\"\nfile", "null\n", "\"eA==\"", "{\n", "", "[1,2]\n\n"} {
		f.Add(body)
	}
	_, far := linked(f)
	serveEcho(far)
	f.Fuzz(func(t *testing.T, body string) {
		answer := httptest.NewRecorder()
		far.Mux.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/call/echo", strings.NewReader(body)))
		if answer.Code != http.StatusOK && !strings.Contains(answer.Body.String(), `"message":`) {
			t.Fatalf("%d %s", answer.Code, answer.Body)
		}
	})
}

// A frame is yamux's: version, type, flags, stream and length.
func FuzzWhateverComesThroughThePipeTheLinkEndsWithIt(f *testing.F) {
	const request = "POST /call/echo HTTP/1.1\r\nHost: c\r\nContent-Length: 5\r\n\r\nnull\n"
	const opening = "\x00\x01\x00\x01\x00\x00\x00\x02\x00\x00\x00\x00"
	f.Add(opening + "\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00" + string(rune(len(request))) + request)
	f.Add(opening + "\x00\x00\x00\x00\x00\x00\x00\x02\xff\xff\xff\xff")
	f.Add("\x00\x02\x00\x01\x00\x00\x00\x00\x00\x00\x00\x07")
	f.Add("Welcome to a program that is no companion!\n")
	f.Fuzz(func(t *testing.T, output string) {
		unread, in := io.Pipe()
		go io.Copy(io.Discard, unread) //nolint:errcheck // it ends with the link
		link := newLink(pipe{io.NopCloser(strings.NewReader(output)), in}, yamux.Client)
		serveEcho(link)
		ctx := link.while(t.Context())
		_, _ = echo.Do(ctx, link, nil, http.NoBody) // with luck the output even answers it
		<-ctx.Done()
	})
}
