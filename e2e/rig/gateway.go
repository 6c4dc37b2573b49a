package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// A Gateway is a home, and the `claw serve` that runs on it.
type Gateway struct {
	Home string
	URL  string
	// Env is all that its processes get. It can be added to before Start.
	Env []string
	// Log is what its runs have written.
	Log Output
	// Postgres is the address of its database, or "" for SQLite.
	Postgres string

	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
}

// Zone is the time zone of every gateway: the one in which it was noon when the tests began.
// So no test meets midnight, when the caps lift, and none a schedule for the morning.
var Zone = sync.OnceValue(func() *time.Location {
	behind := time.Now().UTC().Hour() - 12
	return time.FixedZone(fmt.Sprintf("Etc/GMT%+d", behind), -behind*60*60)
})

// New makes a home with a config.toml, and starts nothing. The rig adds [server].listen and,
// with CLAW_TEST_STORE=postgres, [storage].url; either section may hold further keys.
func New(t testing.TB, config string) *Gateway {
	t.Helper()
	database := ""
	if os.Getenv("CLAW_TEST_STORE") == "postgres" {
		database = storetest.PostgresURL(t)
	}
	return NewOn(t, database, config)
}

// NewOn is New on a given PostgreSQL database, or on SQLite for "".
func NewOn(t testing.TB, postgres, config string) *Gateway {
	t.Helper()
	dir := t.TempDir()
	g := &Gateway{t: t, Home: filepath.Join(dir, "home"), URL: "http://127.0.0.1:" + strconv.Itoa(FreePort(t)), Postgres: postgres}
	g.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "CLAW_HOME=" + g.Home, "USER=Alice", "TZ=" + Zone().String(),
		"OLLAMA_HOST=127.0.0.1:" + strconv.Itoa(FreePort(t)), // never this machine's own
	}
	Must(t, os.Mkdir(g.Home, 0o700))
	g.Configure(config)
	t.Cleanup(func() {
		g.end(syscall.SIGKILL)
		if log := g.Log.String(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("the gateway has a bug:\n%s", log)
		} else if t.Failed() {
			t.Logf("the gateway's log:\n%s", log[max(0, len(log)-8000):])
		}
	})
	return g
}

// Start is New, and starts the gateway.
func Start(t testing.TB, config string) *Gateway {
	t.Helper()
	return New(t, config).Start()
}

// Configure replaces config.toml.
func (g *Gateway) Configure(config string) {
	set := func(section, line string) {
		if !strings.Contains(config, section) {
			config += "\n" + section + "\n"
		}
		config = strings.Replace(config, section, section+"\n"+line, 1)
	}
	set("[server]", fmt.Sprintf("listen = %q", strings.TrimPrefix(g.URL, "http://")))
	if g.Postgres != "" {
		set("[storage]", fmt.Sprintf("url = %q", g.Postgres))
	}
	Must(g.t, os.WriteFile(filepath.Join(g.Home, "config.toml"), []byte(config), 0o600))
}

// Command prepares claw with arguments, on this home.
func (g *Gateway) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, Program(g.t, "claw"), args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = g.Env, filepath.Dir(g.Home), 5*time.Second
	return cmd
}

// Launch runs `claw serve`, and does not wait for it.
func (g *Gateway) Launch() {
	g.t.Helper()
	cmd, exited := g.Command(context.Background(), "serve"), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &g.Log, &g.Log
	Must(g.t, cmd.Start())
	g.cmd, g.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

// Start runs `claw serve`, and waits until it takes messages.
func (g *Gateway) Start() *Gateway {
	g.t.Helper()
	g.Launch()
	Eventually(g.t, "the gateway is healthy", func() bool {
		select {
		case <-g.exited:
			g.t.Fatal("the gateway ended by itself")
		default:
		}
		response, err := http.Get(g.URL + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return g
}

// Process is the running gateway.
func (g *Gateway) Process() *os.Process { return g.cmd.Process }

func (g *Gateway) end(signal os.Signal) {
	if g.cmd == nil {
		return
	}
	_ = g.cmd.Process.Signal(signal) // it may have ended
	select {
	case <-g.exited:
	case <-time.After(Patience):
		_ = g.cmd.Process.Signal(syscall.SIGQUIT) // for its goroutines in the log
		<-g.exited
		g.t.Errorf("the gateway ignored %v:\n%s", signal, g.Log.String())
	}
}

// Kill ends the gateway with SIGKILL.
func (g *Gateway) Kill() { g.end(syscall.SIGKILL) }

// Stop ends the gateway with SIGTERM, and wants exit status 0.
func (g *Gateway) Stop() {
	g.t.Helper()
	if g.end(syscall.SIGTERM); !g.cmd.ProcessState.Success() {
		g.t.Fatalf("the gateway ended with %v", g.cmd.ProcessState)
	}
}

// A Result is what a command printed, and its exit status.
type Result struct {
	Out, Err string
	Code     int
}

// Run runs claw with arguments and standard input, to its end.
func (g *Gateway) Run(stdin string, args ...string) Result {
	g.t.Helper()
	var out, errs strings.Builder
	cmd := g.Command(Context(g.t), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		g.t.Fatal(err)
	}
	return Result{out.String(), errs.String(), cmd.ProcessState.ExitCode()}
}

// Events decodes the NDJSON that a command printed.
func (r Result) Events(t testing.TB) (events []map[string]any) {
	t.Helper()
	for line := range strings.Lines(r.Out) {
		var event map[string]any
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("not JSON: %q", line)
		}
		events = append(events, event)
	}
	return events
}

// Owner returns a client that is signed in as the owner.
func (g *Gateway) Owner() *client.Client {
	g.t.Helper()
	owner, err := client.Local(g.Home)
	Must(g.t, err)
	return owner
}

// DB opens the gateway's database beside it.
func (g *Gateway) DB() *store.DB {
	g.t.Helper()
	db, err := store.Open(context.Background(), g.Postgres, filepath.Join(g.Home, "claw.db"))
	Must(g.t, err)
	g.t.Cleanup(func() { _ = db.Close() })
	return db
}

// A User is someone signed in to the API, with a home of their own for the command line.
type User struct {
	*client.Client
	ID, Token string
}

// AddUser adds a user straight to the database of a gateway that has been started.
func (g *Gateway) AddUser(name string, rank chat.Rank) User {
	g.t.Helper()
	ctx, db := Context(g.t), g.DB()
	defer db.Close()
	directory, err := access.Open(ctx, db, "")
	Must(g.t, err)
	user, home := User{ID: uuid.NewString()}, g.t.TempDir()
	if rank == chat.Owner {
		user.ID = directory.OwnerID()
	}
	Must(g.t, db.Write(ctx, func(tx *store.Tx) (err error) {
		if err = directory.Create(tx, chat.User{ID: user.ID, Name: name, Rank: rank}); err == nil {
			user.Token, err = directory.Issue(tx, access.Token{Kind: "access", UserID: user.ID, Expires: time.Now().Add(time.Hour)})
		}
		return err
	}))
	Must(g.t, client.NewCredentials("code", g.URL, protocol.Tokens{AccessToken: user.Token, ExpiresIn: 3600, UserID: user.ID}).Save(home))
	user.Client, err = client.New(home)
	Must(g.t, err)
	return user
}

// Workspace is the folder of the owner's workspace, which it makes if need be.
func (g *Gateway) Workspace() string {
	g.t.Helper()
	var credentials client.Credentials
	content, err := os.ReadFile(client.CredentialsPath(g.Home))
	Must(g.t, errors.Join(err, json.Unmarshal(content, &credentials)))
	dir := filepath.Join(g.Home, "workspaces", credentials.UserID)
	Must(g.t, os.MkdirAll(dir, 0o700))
	return dir
}

// Ask has the owner say something in their current session, and returns the answer or the error as text.
func (g *Gateway) Ask(message string) string {
	g.t.Helper()
	conversation := Open(g.t, g.Owner(), nil)
	defer conversation.Close()
	return conversation.Ask(message)
}

// Console opens the owner's console, which also gets alerts and all that Claw starts.
func (g *Gateway) Console() *Chat {
	g.t.Helper()
	return Open(g.t, g.Owner(), url.Values{"console": {"1"}, "follow": {"1"}})
}

// Cluster starts gateways that share a PostgreSQL database and a folder, which it returns too.
func Cluster(t testing.TB, postgres string, size int, config string) (gateways []*Gateway, files string) {
	t.Helper()
	files = t.TempDir()
	for range size {
		gateways = append(gateways, NewOn(t, postgres, config+fmt.Sprintf("\n[storage]\nfiles = %q\n", files)).Start())
	}
	return gateways, files
}
