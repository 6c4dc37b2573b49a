package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"claw/e2e/rig"
)

// A cliTerminal runs claw with an environment of its own, as on another computer.
type cliTerminal struct {
	t    *testing.T
	g    *rig.Gateway
	home string
	env  []string
}

// ownTerminal is on the gateway's computer.
func ownTerminal(t *testing.T, g *rig.Gateway) cliTerminal { return cliTerminal{t, g, g.Home, nil} }

// farTerminal knows only the gateway's address.
func farTerminal(t *testing.T, g *rig.Gateway, env ...string) cliTerminal {
	home := filepath.Join(t.TempDir(), "home")
	return cliTerminal{t, g, home, append([]string{"CLAW_HOME=" + home, "CLAW_API_URL=" + g.URL}, env...)}
}

func terminalOf(t *testing.T, g *rig.Gateway, user rig.User) cliTerminal {
	return cliTerminal{t, g, user.Home, []string{"CLAW_HOME=" + user.Home}}
}

func (term cliTerminal) command(args ...string) *exec.Cmd {
	cmd := term.g.Command(rig.Context(term.t), args...)
	cmd.Env = slices.Concat(cmd.Env, term.env)
	return cmd
}

func (term cliTerminal) pipe(stdin string, args ...string) rig.Result {
	var out, errs strings.Builder
	cmd := term.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	_ = cmd.Run() // its exit code is in the result
	return rig.Result{Out: out.String(), Err: errs.String(), Code: cmd.ProcessState.ExitCode()}
}

// exits runs a command that must end with a code, and returns all that it printed.
func (term cliTerminal) exits(code int, args ...string) string {
	term.t.Helper()
	result := term.pipe("", args...)
	if result.Code != code {
		term.t.Fatalf("claw %v: want exit %d, got %+v", args, code, result)
	}
	return result.Out + result.Err
}

func (term cliTerminal) run(args ...string) string {
	term.t.Helper()
	return term.exits(0, args...)
}

// field runs a command, and returns a string of the one object that it prints.
func (term cliTerminal) field(name string, args ...string) string {
	term.t.Helper()
	return cliJSON[map[string]any](term.t, term.run(args...))[name].(string)
}

// say sends a message, and returns the text of its answer.
func (term cliTerminal) say(message string, flags ...string) (answer string) {
	term.t.Helper()
	for _, event := range (rig.Result{Out: term.run(append([]string{"send", message}, flags...)...)}).Events(term.t) {
		if event["event"] == "text" {
			answer += event["content"].(string)
		}
	}
	return answer
}

// A cliProcess is a command whose output is read line by line.
type cliProcess struct {
	t     *testing.T
	cmd   *exec.Cmd
	in    io.WriteCloser
	lines *bufio.Scanner
}

func (term cliTerminal) start(args ...string) *cliProcess {
	cmd := term.command(args...)
	in, err := cmd.StdinPipe()
	rig.Must(term.t, err)
	out, err := cmd.StdoutPipe()
	rig.Must(term.t, err)
	cmd.Stderr = cmd.Stdout
	rig.Must(term.t, cmd.Start())
	return &cliProcess{term.t, cmd, in, bufio.NewScanner(out)}
}

// until returns the output up to the end of the first line that holds a part.
func (r *cliProcess) until(part string) (output string) {
	r.t.Helper()
	for r.lines.Scan() {
		if output += r.lines.Text() + "\n"; strings.Contains(r.lines.Text(), part) {
			return output
		}
	}
	r.t.Fatalf("want %q in:\n%s", part, output)
	return ""
}

func (r *cliProcess) exits(code int) {
	r.t.Helper()
	if err := r.cmd.Wait(); r.cmd.ProcessState.ExitCode() != code {
		r.t.Fatalf("want exit %d, got %v", code, err)
	}
}

func cliJSON[T any](t *testing.T, document string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		t.Fatalf("%v: %s", err, document)
	}
	return value
}

// A webAnswer is a response with its body read.
type webAnswer struct {
	status  int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

// webRequest makes a request. The header may hold Host.
func webRequest(t *testing.T, method, address, body string, header http.Header) webAnswer {
	t.Helper()
	request, err := http.NewRequestWithContext(rig.Context(t), method, address, strings.NewReader(body))
	rig.Must(t, err)
	request.Header, request.Host = header, header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return webAnswer{response.StatusCode, response.Header, response.Cookies(), string(content)}
}

// callAPI makes a request with a token, if any, and returns the status, the header and the body.
func callAPI(t *testing.T, method, address, token, body string) (int, http.Header, string) {
	t.Helper()
	header := http.Header{}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	answer := webRequest(t, method, address, body, header)
	return answer.status, answer.header, answer.body
}

func wantStatus(t *testing.T, want int, method, address, token, body string) string {
	t.Helper()
	status, _, answer := callAPI(t, method, address, token, body)
	if status != want {
		t.Fatalf("%s %s: want %d, got %d %s", method, address, want, status, answer)
	}
	return answer
}

// cliFile writes a file below a folder, and returns its path.
func cliFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func cliFileText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(content)
}

// lastWord is where the tools put the id or the address of what they made.
func lastWord(s string) string { return s[strings.LastIndex(s, " ")+1:] }
