package e2e

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/protocol"
)

// filesBelow lists the files in a folder and those within it.
func filesBelow(dir string) (names []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func TestTheAgentReadsAnUploadAndHandsBackAFile(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, free(model))
	own, dir := ownTerminal(t, g), t.TempDir()
	id := own.field("file_id", "upload", cliFile(t, dir, "Bericht Ü.txt", "sales are up"), "--session-id", "abc")
	rig.Contains(t, own.say(`call read {"path":"uploads/Bericht Ü.txt"}`, "--session-id", "abc"), "sales are up")
	rig.Contains(t, string(model.Requests()[0].Body), "The user uploaded", "uploads/Bericht Ü.txt")

	second := own.field("file_id", "upload", cliFile(t, dir, "Bericht Ü.txt", "changed"))
	rig.Contains(t, own.run("storage"), `{"used_bytes":19,"limit_bytes":1073741824,"file_count":2}`)
	saved := own.field("path", "download", id, "-o", dir)
	if filepath.Base(saved) != "Bericht Ü (1).txt" || cliFileText(t, saved) != "sales are up" {
		t.Fatalf("%s holds %q", saved, cliFileText(t, saved))
	}
	rig.Contains(t, own.run("files", "list", "--query", "t ü", "--page-size", "1"), second, `"has_more":true`)
	rig.Contains(t, own.run("files", "list", "--page-size", "1", "--page", "2", "--content-type", "TEXT/", "--installed", "true"), id, `"has_more":false`)
	for _, filter := range []string{"--query=%", "--installed=false", "--session-id=other", "--task-id=t", "--content-type=image/"} {
		rig.Contains(t, own.run("files", "list", filter), `"files":[]`)
	}
	rig.Contains(t, own.run("files", "delete", id), `"deleted":true`)
	rig.Contains(t, own.exits(1, "download", id), "NO_URL")
	rig.Contains(t, own.run("storage"), `"used_bytes":7,`)

	cliFile(t, g.Workspace(), "out/page.html", "<script>one</script>")
	output := own.run("send", `call send_file {"path":"out/page.html"}`)
	cliFile(t, g.Workspace(), "out/page.html", "two")
	_, rest, _ := strings.Cut(output, `"file_id":"`)
	sent, _, _ := strings.Cut(rest, `"`)
	rig.Contains(t, own.run("files", "list", "--session-id", "abc"), `"file_id":"`+sent+`","filename":"page.html"`)
	rig.Contains(t, cliFileText(t, own.field("path", "download", sent, "-o", filepath.Join(dir, "new", "copy"))), "one")

	var link protocol.Download
	rig.Must(t, g.Owner().Do(t.Context(), "GET", "/files/"+sent+"/download-url", nil, &link))
	_, header, _ := callAPI(t, "GET", link.URL, "", "")
	rig.Contains(t, fmt.Sprint(header), "attachment; filename=page.html", "[sandbox;", "nosniff", "application/octet-stream")
	wantStatus(t, 401, "GET", strings.Replace(link.URL, sent, second, 1), "", "")
	wantStatus(t, 401, "GET", g.URL+"/cli/v1/me", link.URL[strings.LastIndex(link.URL, "=")+1:], "")
}

func TestARefusedOrBrokenUploadLeavesNothing(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "[limits]\nstorage_mb = 21\n")
	own, dir, token := ownTerminal(t, g), t.TempDir(), g.AddUser("", chat.Owner).Token
	largest := strings.Repeat("x", chat.MaxFile)
	rig.Contains(t, own.exits(1, "upload", cliFile(t, dir, "huge", largest+"x")), "FILE_TOO_LARGE")
	rig.Contains(t, own.exits(5, "upload", "missing"), "NOT_FOUND")
	rig.Contains(t, own.exits(1, "upload", dir), "NOT_A_FILE")
	rig.Contains(t, own.exits(1, "upload"), "INVALID_ARGS")

	begin := func(length int, content string) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
		rig.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprintf(conn, "POST /cli/v1/files/upload HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n"+
			"Content-Type: multipart/form-data; boundary=B\r\n\r\n--B\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\n%s", token, length, content)
		return conn
	}
	status := make([]byte, len("HTTP/1.1 413"))
	_, err := begin(chat.MaxFile+1000, largest+strings.Repeat("x", 1000)).Read(status)
	rig.Must(t, err)
	rig.Contains(t, string(status), "413")
	broken := begin(1<<20, largest[:100_000])
	rig.Eventually(t, "a part is stored", func() bool { return len(filesBelow(g.Workspace())) == 1 })
	rig.Must(t, broken.Close())
	rig.Eventually(t, "the part is gone", func() bool { return len(filesBelow(g.Workspace())) == 0 })

	own.run("upload", cliFile(t, dir, "largest", largest))
	rig.Contains(t, own.exits(4, "upload", filepath.Join(dir, "largest")), "STORAGE_FULL", "20 MiB of your 21 MiB")
	rig.Contains(t, own.run("storage"), `"file_count":1}`)
	if left := filesBelow(g.Workspace()); len(left) != 1 {
		t.Fatalf("the workspace holds %q", left)
	}
}

func TestAFileNameCannotLeaveItsFolder(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	own, file := ownTerminal(t, g), cliFile(t, t.TempDir(), "a\"b\n.txt", "x")
	for _, name := range []string{"", "../../SOUL.md", "/etc/x", `..\..\y`, "..", ".", strings.Repeat("é", 300)} {
		if path := own.field("path", "upload", file, "--filename", name); filepath.Dir(path) != "uploads" || cliFileText(t, filepath.Join(g.Workspace(), path)) != "x" {
			t.Fatalf("%q is stored as %q", name, path)
		}
	}
}

func TestUploadByURLPassesTheOutboundGuard(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	closed := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer closed.Close()
	permitted := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, closed.URL, http.StatusFound)
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<20))
			}
		case "/short":
			w.Header().Set("Content-Length", "100")
			fallthrough
		default:
			fmt.Fprint(w, "a,b")
		}
	}))
	defer permitted.Close()
	address, err := url.Parse(permitted.URL)
	rig.Must(t, err)
	g := rig.Start(t, fmt.Sprintf("[web]\nallow = [%q]\n", address.Host))
	own := ownTerminal(t, g)
	rig.Contains(t, own.exits(3, "upload", "--url", closed.URL), "not a public address")
	rig.Contains(t, own.exits(3, "upload", "--url", permitted.URL+"/away"), "not a public address")
	rig.Contains(t, own.exits(3, "upload", "--url", permitted.URL+"/endless"), "FILE_TOO_LARGE")
	rig.Contains(t, own.exits(3, "upload", "--url", permitted.URL+"/short"), "UPSTREAM_ERROR")
	rig.Contains(t, own.exits(1, "upload", "--url", "file:x"), "INVALID_URL")
	rig.Contains(t, own.run("upload", "--url", permitted.URL+"/data.csv?x=1"), `"event":"uploaded"`, `"filename":"data.csv"`, `"size":3`)
	if left := filesBelow(g.Workspace()); reached.Load() || len(left) != 1 {
		t.Fatalf("reached: %v; the workspace holds %q", reached.Load(), left)
	}
}

func TestADeployedAppShowsItsFolderAloneUnderAnOriginOfItsOwn(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	space := g.Workspace()
	for name, content := range map[string]string{"index.html": "private", "uploads/index.html": "private", "site/index.html": "home", "site/more/index.html": "more", "site/.env": "private"} {
		cliFile(t, space, name, content)
	}
	rig.Must(t, os.Symlink("../index.html", filepath.Join(space, "site", "link.html")))
	rig.Must(t, os.Symlink(".", filepath.Join(space, "all")))
	for _, path := range []string{".", "all", "uploads", "..", "missing"} {
		rig.Contains(t, g.Ask("tool app action=deploy path="+path), "[FAIL]")
	}
	address := lastWord(g.Ask(`call app {"action":"deploy","path":"site/"}`))
	rig.Contains(t, g.Ask("tool app action=deploy path=site")+g.Ask("tool app action=list"), "open it: "+address, "site: "+address)

	_, header, body := callAPI(t, "GET", strings.TrimSuffix(address, "/"), "", "")
	rig.Contains(t, body+header.Get("Content-Security-Policy"), "homesandbox allow-scripts")
	rig.Lacks(t, header.Get("Content-Security-Policy"), "allow-same-origin")
	rig.Contains(t, wantStatus(t, 200, "GET", address+"more", "", ""), "more")
	for _, name := range []string{".env", "link.html", "%2e%2e/index.html", "..%2findex.html", "missing"} {
		wantStatus(t, 404, "GET", address+name, "", "")
	}
	g.Ask("tool app action=remove path=site")
	wantStatus(t, 404, "GET", address, "", "")
}
