package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
	"claw/internal/store"
)

// withTCP returns a free port, and the config that serves it. The config ends in [channels.tcp].
func withTCP(t *testing.T) (port int, config string) {
	port = rig.FreePort(t)
	return port, fmt.Sprintf("[channels]\nactive = [\"cli\", \"tcp\"]\n[channels.tcp]\nport = %d\n", port)
}

// tcpPair pairs a new connection with the code that the owner gets for a command.
func tcpPair(t *testing.T, g *rig.Gateway, port int, command string) (line *rig.Line, id, token string) {
	t.Helper()
	line = rig.Dial(t, port)
	paired := rig.Tell(t, line, "verify "+rig.After(t, g.Ask(command), "code: "), "auth TOKEN")
	return line, rig.After(t, paired, "Device ID: "), rig.After(t, paired, "Device token: ")
}

// tcpScript sends all its input at once, closes the sending half, and returns the output.
func tcpScript(t *testing.T, port int, input string) string {
	t.Helper()
	line := rig.Dial(t, port)
	_, err := line.Write([]byte(input))
	rig.Must(t, err)
	line.CloseWrite()
	return line.Rest()
}

func netAwaitEmpty(t *testing.T, g *rig.Gateway, table string) {
	t.Helper()
	db := g.DB()
	rig.Eventually(t, "the "+table+" is empty", func() bool {
		rows, err := store.One(db.Read(t.Context()), store.Column[int], "SELECT COUNT(*) FROM "+table)
		rig.Must(t, err)
		return rows == 0
	})
}

// netCertificate makes a self-signed certificate for 127.0.0.1.
func netCertificate(t *testing.T) (certFile, keyFile string, trusted *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	rig.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Must(t, err)
	certFile, keyFile, trusted = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem"), x509.NewCertPool()
	cert = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	trusted.AppendCertsFromPEM(cert)
	rig.Must(t, os.WriteFile(certFile, cert, 0o600))
	rig.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile, trusted
}

func TestTCPScriptsGetTheirAnswersAfterARestart(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, free(newModel(t, obedient))+config)
	line, id, token := tcpPair(t, g, port, "pair")
	g.Stop()
	rig.Contains(t, line.Rest(), "Connection closed: the gateway is stopping.")
	g.Start()

	signedIn := "Signed in as device " + id[:8] + ".\n"
	for input, want := range map[string]string{
		"auth " + token + "\nhello\n":                             signedIn + "echo: hello\n",
		"\ufeffAUTH  " + token + " \r\n\r\nno line end":           signedIn + "echo: no line end\n",
		"/auth " + token + "\nhello\nexit\ntool notify message=x": signedIn + "echo: hello\nGoodbye!\n",
		"auth\t\"" + token + "\"\n":                               signedIn,
		"auth " + token + "X\nhello\n": "Authentication failed: Invalid or revoked token\n" +
			"Access denied: requires agent:chat. Ask the owner for a pairing code, then send: verify CODE\n",
	} {
		if got := tcpScript(t, port, input); got != want {
			t.Errorf("%q gave %q, want %q", input, got, want)
		}
		netAwaitEmpty(t, g, "outbox")
	}
	if got := tcpScript(t, port, "auth "+token+"\n"+strings.Repeat("channels\n", 300)); strings.Count(got, "Active channels") != 300 {
		t.Errorf("300 commands gave %d answers", strings.Count(got, "Active channels"))
	}
	files, _ := filepath.Glob(filepath.Join(g.Home, "claw.db*"))
	for _, file := range files {
		content, _ := os.ReadFile(file)
		if strings.Contains(string(content), token) {
			t.Errorf("%s holds the token", file)
		}
	}
}

func TestTCPReplyAndAlertWaitForTheNextAuth(t *testing.T) {
	t.Parallel()
	asked, release := make(chan struct{}), make(chan struct{})
	port, config := withTCP(t)
	g := rig.Start(t, free(newModel(t, func(modeltest.Request) modeltest.Reply {
		close(asked)
		<-release
		return modeltest.Text("a late \x1b[31manswer")
	}))+config)
	line, _, token := tcpPair(t, g, port, "pair")
	line.Say("think")
	<-asked
	line.Close() // which the gateway cannot tell from a half-close, until it writes
	close(release)
	netAwaitEmpty(t, g, "inbox")
	rig.Eventually(t, "the gateway has noticed", func() bool { return strings.Contains(g.Log.String(), "closed a connection") })
	g.Ask("/notify the door is open")

	rig.Contains(t, tcpScript(t, port, "auth "+token+"\n"), "\na late [31manswer\n[ALERT] the door is open\n")
	rig.Lacks(t, tcpScript(t, port, "auth "+token+"\n"), "late", "door")
}

func TestTCPConnectionsOfOneTokenShareAlertsButNotAnswersAndAreCutTogether(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, free(newModel(t, obedient))+config)
	first, id, token := tcpPair(t, g, port, "/invite Ann")
	second := rig.Dial(t, port)
	rig.Tell(t, second, "auth "+token, "Signed in")
	rig.Tell(t, first, "one", "echo: one")
	rig.Tell(t, first, "pair", "/invite")
	rig.Lacks(t, rig.Tell(t, second, "two", "echo: two"), "one", "Pairing code")
	g.Ask("/notify both")
	rig.Lacks(t, rig.Await(t, first, "[ALERT] both"), "two")
	rig.Await(t, second, "[ALERT] both")

	// Were this taken, whoever holds the other connection would be the owner too.
	rig.Tell(t, first, "verify "+rig.After(t, g.Ask("pair"), "code: "), "Pairing failed: This device is signed in as someone else")

	first.Say("unpair " + id[:4])
	rig.Contains(t, first.Rest(), "Device unpaired: "+id, "Connection closed: this device was unpaired.")
	rig.Contains(t, second.Rest(), "Connection closed: this device was unpaired.")
	rig.Contains(t, tcpScript(t, port, "auth "+token+"\nstatus\n"), "Authentication failed", "Access denied")
}

func TestTCPExitDoesNotWaitForAHungTurn(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	model := newModel(t, obedient)
	g := rig.Start(t, free(model)+config)
	line, _, _ := tcpPair(t, g, port, "pair")
	line.Say("hang")
	rig.Eventually(t, "the turn runs", func() bool { return len(model.Requests()) == 1 })
	time.Sleep(time.Second) // at least as long as a person takes
	line.Say("quit")
	rig.Contains(t, line.Rest(), "Goodbye!")
}

func TestTCPBadInputIsClosedWithAReason(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	model := newModel(t, obedient)
	g := rig.Start(t, free(model)+"[security]\ndeny_by_default = false\n"+config)
	_, _, token := tcpPair(t, g, port, "pair")
	for input, want := range map[string]string{
		strings.Repeat("a", 1<<20):                          "a line is longer than 16 KiB",
		"auth " + token + "\n" + strings.Repeat("a", 1<<20): "a line is longer than 256 KiB",
		"\x7fELF\x02\x01\x01\x00":                           "the input is not UTF-8 text",
		"caf\xe9\nhello\n":                                  "the input is not UTF-8 text",
		"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nhello\n": "this port speaks plain lines, not HTTP",
	} {
		line := rig.Dial(t, port)
		_, err := line.Write([]byte(input))
		rig.Must(t, err)
		rig.Contains(t, line.Rest(), "Connection closed: "+want+".")
	}
	if n := len(model.Requests()); n > 0 {
		t.Fatalf("%d model calls", n)
	}
	rig.Contains(t, tcpScript(t, port, "auth "+token+"\n"+"tool write path=a content="+strings.Repeat("a", 200_000)+"\n"), "Wrote 200,000 bytes")
}

func TestTCPStrangersCannotFillThePort(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, config+"max_connections = 2\n")
	paired, _, token := tcpPair(t, g, port, "pair")
	rig.Tell(t, paired, "channels", "tcp")
	stranger := rig.Dial(t, port)
	rig.Tell(t, stranger, "help", "ask the owner")
	rig.Tell(t, rig.Dial(t, port), "auth "+token+"\nstatus", "Claw Agent v")
	rig.Contains(t, stranger.Rest(), "Connection closed: there are too many connections.")
	rig.Contains(t, rig.Dial(t, port).Rest(), "Connection closed: there are too many connections.")
	rig.Tell(t, paired, "status", "Claw Agent v")
}

func TestTCPOverTLS(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	cert, key, trusted := netCertificate(t)
	g := rig.Start(t, free(newModel(t, obedient))+config+fmt.Sprintf("tls_cert = %q\ntls_key = %q\n", cert, key))
	conn, err := tls.Dial("tcp", fmt.Sprint("127.0.0.1:", port), &tls.Config{RootCAs: trusted})
	rig.Must(t, err)
	line := rig.Over(t, conn)
	line.Say("verify " + rig.After(t, g.Ask("pair"), "code: ") + "\nhello")
	line.CloseWrite()
	rig.Contains(t, line.Rest(), "Device paired successfully!", "echo: hello")
	rig.Contains(t, tcpScript(t, port, "status\n"), "Connection closed: this port needs TLS.")
}

func TestTCPPortInUseStopsTheStartAndSaysWhy(t *testing.T) {
	t.Parallel()
	_, config := withTCP(t)
	rig.Start(t, config)
	got := rig.New(t, config).Run("", "serve")
	if rig.Contains(t, got.Err, "config.toml", "channels.tcp", "address already in use"); got.Code == 0 {
		t.Fatal("it ended with status 0")
	}
}

func TestExitOnTheGatewaysOwnConsoleStopsEveryChannel(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.New(t, config)
	console := rig.Converse(t, g.Command(t.Context()))
	rig.Tell(t, console, "channels", "Active channels (2): cli, tcp")
	rig.Contains(t, tcpScript(t, port, "exit\n"), "Goodbye!")
	line := rig.Dial(t, port)
	rig.Tell(t, line, "help", "ask the owner")
	console.Say("exit")
	rig.Contains(t, console.Rest(), "Goodbye!")
	rig.Contains(t, line.Rest(), "Connection closed: the gateway is stopping.")
}

func TestTCPClientThatDoesNotReadDelaysNobody(t *testing.T) {
	t.Parallel()
	port, config := withTCP(t)
	g := rig.Start(t, free(newModel(t, obedient))+config)
	deaf, _, _ := tcpPair(t, g, port, "pair")
	other, _, _ := tcpPair(t, g, port, "pair")
	rig.Must(t, os.WriteFile(filepath.Join(g.Workspace(), "big.txt"), []byte(strings.Repeat(strings.Repeat("a", 99)+"\n", 500)), 0o600))
	deaf.Say(strings.Repeat("tool read path=big.txt\n", 150))
	g.Ask("/notify for both")
	rig.Await(t, other, "[ALERT] for both")
	rig.Tell(t, other, "tool send_file path=big.txt caption=Here", "Here\n[File: big.txt, in the workspace]", "[OK] send_file")
	rig.Tell(t, other, "hello", "echo: hello")
	g.Stop()
}
