package rig

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
)

// A Broker is Mosquitto on loopback, which keeps its sessions across restarts.
type Broker struct {
	Port int // open to anyone
	Log  Output

	t      testing.TB
	config string
	cmd    *exec.Cmd
}

// StartBroker starts a broker. more is added to its configuration, and may hold further listeners.
func StartBroker(t testing.TB, more string) *Broker {
	t.Helper()
	dir := t.TempDir()
	b := &Broker{t: t, Port: FreePort(t), config: filepath.Join(dir, "mosquitto.conf")}
	me, err := user.Current()
	Must(t, err)
	Must(t, os.WriteFile(b.config, fmt.Appendf(nil, "per_listener_settings true\nuser %s\npersistence true\npersistence_location %s/\n"+
		"set_tcp_nodelay true\nlistener %d 127.0.0.1\nallow_anonymous true\n%s\n", me.Username, dir, b.Port, more), 0o600))
	t.Cleanup(func() {
		if b.Kill(); t.Failed() {
			log := b.Log.String()
			t.Logf("the broker's log:\n%s", log[max(0, len(log)-2000):])
		}
	})
	b.Start()
	return b
}

// URL is the broker's address.
func (b *Broker) URL() string { return "mqtt://127.0.0.1:" + strconv.Itoa(b.Port) }

// Start starts the broker again.
func (b *Broker) Start() {
	b.t.Helper()
	b.cmd = exec.Command(Need(b.t, "mosquitto"), "-c", b.config)
	b.cmd.Stdout, b.cmd.Stderr = &b.Log, &b.Log
	Must(b.t, b.cmd.Start())
	Dial(b.t, b.Port).Close()
}

// Save has the broker write its queues to disk, as it otherwise does every half hour.
func (b *Broker) Save() {
	b.t.Helper()
	saved := filepath.Join(filepath.Dir(b.config), "mosquitto.db")
	Must(b.t, os.RemoveAll(saved))
	Must(b.t, exec.Command("sh", "-c", "kill -USR1 "+strconv.Itoa(b.cmd.Process.Pid)).Run()) // Go has no name for it on Windows
	Eventually(b.t, "the broker has saved", func() bool {
		_, err := os.Stat(saved)
		return err == nil
	})
}

// Kill ends the broker with SIGKILL.
func (b *Broker) Kill() {
	if b.cmd != nil {
		_ = b.cmd.Process.Kill() // it may have ended
		_ = b.cmd.Wait()
	}
}

// Publish runs mosquitto_pub with further arguments and standard input.
func (b *Broker) Publish(stdin string, args ...string) {
	b.t.Helper()
	cmd := b.Client("mosquitto_pub", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("%v: %s", err, out)
	}
}

// Client prepares one of Mosquitto's clients for this broker.
func (b *Broker) Client(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.t.Context(), Need(b.t, program), append([]string{"-h", "127.0.0.1", "-p", strconv.Itoa(b.Port)}, args...)...)
	cmd.Env = []string{} // so that it reads no options of this computer's user
	return cmd
}

// A Topics is a client that publishes on one topic, and listens on another.
type Topics struct {
	t      testing.TB
	client paho.Client
	topic  string
	heard  chan string
}

// Topics connects with a persistent session, and again whenever the broker is back.
func (b *Broker) Topics(publish, subscribe string) *Topics {
	b.t.Helper()
	d := &Topics{t: b.t, topic: publish, heard: make(chan string, 10_000)}
	d.client = paho.NewClient(paho.NewClientOptions().AddBroker(b.URL()).SetClientID("test " + subscribe).
		SetCleanSession(false).SetMaxReconnectInterval(100 * time.Millisecond).
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { d.heard <- string(m.Payload()) }))
	d.wait(d.client.Connect())
	b.t.Cleanup(func() { d.client.Disconnect(0) })
	d.wait(d.client.Subscribe(subscribe, 1, nil))
	return d
}

func (d *Topics) wait(token paho.Token) {
	d.t.Helper()
	if !token.WaitTimeout(Patience) {
		d.t.Fatal("the broker does not answer")
	}
	Must(d.t, token.Error())
}

// Say publishes with QoS 1.
func (d *Topics) Say(text string) {
	d.t.Helper()
	d.wait(d.client.Publish(d.topic, 1, false, text))
}

// Hear waits for the next message, and returns it as a line.
func (d *Topics) Hear() string {
	d.t.Helper()
	select {
	case message := <-d.heard:
		return message + "\n"
	case <-time.After(Patience):
		d.t.Fatal("gave up waiting for a message from the broker")
		return ""
	}
}

// AwaitChannel waits until a channel is connected.
func (g *Gateway) AwaitChannel(name string) {
	g.t.Helper()
	Eventually(g.t, name+" is up", func() bool { return strings.Contains(g.Ask("channels"), name) })
}
