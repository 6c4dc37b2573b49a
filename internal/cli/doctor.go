package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/coder/websocket"

	"claw/internal/client"
	"claw/internal/config"
	"claw/internal/protocol"
	"claw/internal/sandbox"
)

type doctorCommand struct{}

type doctor struct {
	ctx     context.Context
	gateway *client.Client
	exit    exitCode // that of the last check that failed
}

func (doctorCommand) Run(e *env) (err error) {
	d := &doctor{ctx: e.ctx}
	if d.gateway, err = client.New(e.home); err != nil {
		d.note("dns", exitNetwork, err, facts{})
	} else {
		d.examine()
	}
	for _, check := range checkHome(e.ctx, e.home) {
		_ = emit(check) // the summary reports a broken stdout
	}
	if err := emitKind("check", "summary", facts{"ok": d.exit == 0, "exit_code": d.exit}); err != nil {
		return err
	}
	return d.exit
}

// examine leaves out the checks that an earlier failure makes pointless.
func (d *doctor) examine() {
	signedIn := d.credentials()
	if !d.dns() {
		return
	}
	d.health()
	if signedIn {
		d.profile()
		d.socket()
	}
}

// note prints a check, which has failed if there is an error.
func (d *doctor) note(check string, exit exitCode, err error, line facts) {
	line["ok"] = err == nil
	if err != nil {
		line["message"], d.exit = err.Error(), exit
	}
	_ = emitKind("check", check, line) // the summary reports a broken stdout
}

// step bounds one check on the network.
func (d *doctor) step() (context.Context, context.CancelFunc) {
	return context.WithTimeout(d.ctx, 10*time.Second)
}

// credentials renews them first, as any other command would.
func (d *doctor) credentials() (present bool) {
	ctx, cancel := d.step()
	defer cancel()
	credentials, renewal := d.gateway.Credentials(ctx)
	path := client.CredentialsPath(d.gateway.Home)
	switch info, err := os.Stat(path); {
	case credentials.AccessToken == "":
		d.note("credentials_file", exitSignedOut, renewal, facts{"path": path})
		return false
	case credentials.Provider == client.EnvProvider || err != nil:
		d.note("credentials_file", 0, nil, facts{"provider": credentials.Provider})
	default:
		mode := fmt.Sprintf("%o", info.Mode().Perm())
		d.note("credentials_file", 0, nil, facts{"path": path, "mode": mode})
		if mode != "600" && runtime.GOOS != "windows" {
			d.note("credentials_perms", exitSignedOut, errors.New("run: chmod 600 "+path), facts{"expected": "600", "actual": mode})
		}
	}
	if credentials.ExpiresAt.IsZero() {
		d.note("access_token_ttl", 0, nil, facts{"remaining_minutes": nil, "note": "its end is not known"})
	} else {
		d.lifetime("access_token_ttl", "remaining_minutes", credentials.ExpiresAt, time.Minute)
	}
	if !credentials.RefreshExpiresAt.IsZero() {
		d.lifetime("refresh_token_ttl", "remaining_days", credentials.RefreshExpiresAt, 24*time.Hour)
	}
	return true
}

func (d *doctor) lifetime(check, field string, end time.Time, unit time.Duration) {
	var err error
	if time.Now().After(end) {
		err = errors.New("the token has expired; run `claw login`")
	}
	d.note(check, exitSignedOut, err, facts{field: math.Floor(float64(time.Until(end)) / float64(unit))})
}

func (d *doctor) dns() bool {
	ctx, cancel := d.step()
	defer cancel()
	address, _ := url.Parse(d.gateway.URL) // client.New has checked it
	line := facts{"host": address.Hostname()}
	found, err := net.DefaultResolver.LookupHost(ctx, address.Hostname())
	if err == nil {
		line["address"] = found[0]
	}
	d.note("dns", exitNetwork, err, line)
	return err == nil
}

func (d *doctor) health() {
	ctx, cancel := d.step()
	defer cancel()
	began := time.Now()
	body, err := d.gateway.Health(ctx)
	d.note("relay_health", exitNoService, err, facts{"latency_ms": time.Since(began).Milliseconds(), "body": body})
}

func (d *doctor) profile() {
	ctx, cancel := d.step()
	defer cancel()
	var me protocol.Profile
	switch err := d.gateway.Do(ctx, http.MethodGet, "/me", nil, &me); {
	case err == nil:
		d.note("me", 0, nil, facts{"user_id": me.UserID, "display_name": me.DisplayName, "credits": me.Credits})
	case client.Status(err) == http.StatusUnauthorized:
		d.note("me", exitSignedOut, err, facts{})
	default:
		d.note("me", exitNoService, err, facts{})
	}
}

func (d *doctor) socket() {
	ctx, cancel := d.step()
	defer cancel()
	began, exit := time.Now(), d.exit
	if exit == 0 { // else an earlier check has named the cause
		exit = exitNetwork
	}
	conn, err := d.gateway.Dial(ctx, "/ws", nil)
	d.note("ws_upgrade", exit, err, facts{"latency_ms": time.Since(began).Milliseconds()})
	if err == nil {
		_ = conn.Close(websocket.StatusNormalClosure, "")
	}
}

// checkHome looks at the gateway of this home, if it has one. What it finds only warns.
func checkHome(ctx context.Context, home string) []protocol.Check {
	_, neverRun := os.Stat(filepath.Join(home, "claw.lock"))
	if _, unconfigured := os.Stat(filepath.Join(home, "config.toml")); neverRun != nil && unconfigured != nil {
		return nil
	}
	cfg, err := config.Load(home)
	checks := []protocol.Check{protocol.Checked("config", "", err)}
	if err == nil {
		kind, err := sandbox.New(cfg).Kind()
		checks = append(checks, protocol.Checked("sandbox", kind, err))
	}
	var parts []protocol.Check
	gateway, err := client.Local(home)
	if err == nil && gateway.URL == "" {
		err = errors.New("it is not running, so its providers and channels were not checked")
	} else if err == nil {
		err = gateway.Do(ctx, http.MethodPost, "/checks", nil, &parts)
	}
	if err != nil {
		parts = []protocol.Check{protocol.Checked("gateway", "", err)}
	}
	return append(checks, parts...)
}
