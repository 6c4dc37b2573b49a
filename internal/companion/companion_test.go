package companion_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"claw/internal/companion"
)

const (
	greet   companion.Call[string, string]         = "greet"
	name    companion.Call[companion.None, string] = "name"
	quit    companion.Call[string, companion.None] = "quit"
	pid     companion.Call[companion.None, int]    = "pid"
	measure companion.Upload[string, int64]        = "measure"
	produce companion.Download[int64]              = "produce"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

// The test binary is its own companion.
func TestMain(m *testing.M) {
	if !companion.Started() {
		m.Run()
		return
	}
	companion.Main(func(ctx context.Context, link *companion.Link) error {
		failed := make(chan error)
		greet.Handle(link, func(ctx context.Context, greeting string) (string, error) {
			if greeting == "" {
				return "", &companion.Error{Code: "empty", Message: "say something"}
			}
			who, err := name.Do(ctx, link, companion.None{})
			return greeting + " " + who, err
		})
		quit.Handle(link, func(_ context.Context, why string) (companion.None, error) {
			failed <- errors.New(why)
			select {}
		})
		pid.Handle(link, func(context.Context, companion.None) (int, error) { return os.Getpid(), nil })
		measure.Handle(link, func(_ context.Context, _ string, file io.Reader) (int64, error) { return io.Copy(io.Discard, file) })
		produce.Handle(link, func(_ context.Context, size int64) (io.ReadCloser, error) {
			if size < 0 {
				return io.NopCloser(io.MultiReader(io.LimitReader(zeros{}, -size), iotest.ErrReader(io.ErrClosedPipe))), nil
			}
			return io.NopCloser(io.LimitReader(zeros{}, size)), nil
		})
		link.Serve()
		if os.Getenv("STUCK") != "" {
			ctx = context.Background()
		}
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	})
}

func self() string { return filepath.Base(os.Args[0]) }

func TestCallsAndFilesGoBothWaysAndTheCompanionEndsWithItsPipe(t *testing.T) {
	const size = 50 << 20
	t.Setenv("STUCK", "1") // so it is deaf to its context
	err := companion.Run(t.Context(), self(), func(ctx context.Context, link *companion.Link) error {
		name.Handle(link, func(context.Context, companion.None) (string, error) { return "Ada", nil })
		link.Serve()

		unread, err := produce.Do(ctx, link, size)
		if err != nil {
			return err
		}
		defer unread.Close()
		var calls sync.WaitGroup
		for range 300 {
			calls.Go(func() {
				if got, err := greet.Do(ctx, link, "hello\n"); got != "hello\n Ada" {
					t.Errorf("beside a file that nobody reads: %q, %v", got, err)
				}
			})
		}
		if got, err := measure.Do(ctx, link, "up", io.LimitReader(zeros{}, size)); got != size {
			t.Errorf("uploaded %d bytes: %v", got, err)
		}
		calls.Wait()
		if got, err := io.Copy(io.Discard, unread); got != size || err != nil {
			t.Errorf("downloaded %d bytes: %v", got, err)
		}

		broken, err := produce.Do(ctx, link, -1<<20)
		if err != nil {
			return err
		}
		defer broken.Close()
		if _, err := io.Copy(io.Discard, broken); err == nil {
			t.Error("a file that broke off looks whole")
		}
		_, err = greet.Do(ctx, link, "")
		if failure, ok := errors.AsType[*companion.Error](err); !ok || failure.Code != "empty" {
			t.Errorf("the handler's error came as %v", err)
		}
		if _, err := companion.Call[int, int]("newer").Do(ctx, link, 1); err == nil || !strings.Contains(err.Error(), "same version") {
			t.Errorf("an unknown call: %v", err)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestACompanionThatDiesIsStartedAgainAndItsReasonKept(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	started := map[int]bool{}
	companion.Keep(ctx, self(), func(ctx context.Context, link *companion.Link) error {
		id, _ := pid.Do(ctx, link, companion.None{})
		started[id] = true
		_, err := quit.Do(ctx, link, "the port is taken")
		return err
	}, func(err error) {
		if !strings.Contains(err.Error(), "the port is taken") {
			t.Errorf("the reason is lost: %v", err)
		}
		if len(started) == 2 {
			cancel()
		}
	})
}

func TestAMissingCompanionIsNamedAndCausesNoStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		tries := 0
		companion.Keep(ctx, "claw-absent", nil, func(err error) {
			if tries++; !errors.Is(err, companion.ErrNotInstalled) || !strings.Contains(err.Error(), "claw-absent") {
				t.Fatal(err)
			}
		})
		if tries < 20 || tries > 30 {
			t.Errorf("%d tries in ten minutes", tries)
		}
	})
}

func TestEndingACallEndsItsHandler(t *testing.T) {
	err := companion.Run(t.Context(), self(), func(ctx context.Context, link *companion.Link) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		ended := make(chan struct{})
		name.Handle(link, func(handling context.Context, _ companion.None) (string, error) { // greet passes its own end on
			cancel()
			<-handling.Done()
			close(ended)
			return "", handling.Err()
		})
		link.Serve()
		_, err := greet.Do(ctx, link, "hello")
		<-ended
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}
