package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"claw/e2e/rig"
)

// A netns is a network namespace with no link to this machine's networks. It ends with the test.
type netns struct {
	t    *testing.T
	file *os.File
}

const threadNetns = "/proc/thread-self/ns/net"

func newNetns(t *testing.T) (n netns) {
	rig.Need(t, "ip")
	rig.Need(t, "nft")
	n.t = t
	visitNetns(t, func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() {
		var err error
		n.file, err = os.Open(threadNetns)
		rig.Must(t, err)
	})
	t.Cleanup(func() { _ = n.file.Close() })
	n.sh("ip link set lo up")
	return n
}

func visitNetns(t *testing.T, enter func() error, fn func()) {
	runtime.LockOSThread()
	origin, err := os.Open(threadNetns)
	rig.Must(t, err)
	defer origin.Close()
	if err := enter(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("network namespaces need root: %v", err)
	} else {
		rig.Must(t, err)
	}
	defer func() {
		rig.Must(t, unix.Setns(int(origin.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	fn()
}

// inside runs fn so that the sockets that it opens and the processes that it starts are in the namespace.
func (n netns) inside(fn func()) {
	visitNetns(n.t, func() error { return unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET) }, fn)
}

func (n netns) sh(format string, args ...any) {
	n.inside(func() {
		if out, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
			n.t.Fatalf("%v: %s", err, out)
		}
	})
}

// plug links this namespace, as device "uplink" with an address, to another's bridge.
func (n netns) plug(into netns, address string) {
	port := fmt.Sprint("port", n.file.Fd())
	n.sh("ip link add name uplink type veth peer name %s netns /proc/%d/fd/%d; ip addr add %s/24 dev uplink; ip link set uplink up", port, os.Getpid(), into.file.Fd(), address)
	into.sh("ip link set %s master hub up", port)
}

// newA2ANetwork is a namespace with a bridge, on which it has an address.
func newA2ANetwork(t *testing.T, address string) netns {
	n := newNetns(t)
	n.sh("ip link add hub type bridge; ip addr add %s/24 dev hub; ip link set hub up", address)
	return n
}

// a2aHost prepares a gateway on a computer of its own in a network, with the default listen addresses.
func a2aHost(t *testing.T, network netns, address, router string) (a *a2aAgent, start func(config string)) {
	computer := newNetns(t)
	computer.plug(network, address)
	computer.sh("ip route add default via %s", router)
	rig.Program(t, "claw")
	rig.Program(t, "claw-p2p")
	computer.inside(func() { a = newA2AAgent(t) })
	a.Gateway = rig.NewOn(t, "", "")
	a.ask = func(message string) (answer string) {
		computer.inside(func() {
			for _, event := range a.Run("", "send", message).Events(t) {
				if content, ok := event["content"].(string); ok {
					answer += content
				}
			}
		})
		return answer
	}
	return a, func(config string) {
		a.Configure(free(a.model) + "[a2a]\nenabled = true\n" + config)
		computer.inside(a.Launch)
		a.eventuallySays("/a2a status", "State: running")
	}
}

// An a2aInternet is two gateways, each behind a NAT of its own, and a relay.
type a2aInternet struct {
	agents  [2]*a2aAgent
	routers [2]netns
	restart [2]func()
	relay   *exec.Cmd
}

// newA2AInternet gives each gateway the relay's addresses that hold its word of transports.
func newA2AInternet(t *testing.T, natFlags string, transports [2]string) (w a2aInternet) {
	internet := newA2ANetwork(t, "198.51.100.1")
	var starts [2]func(string)
	args := []string{"relay", "--key", filepath.Join(t.TempDir(), "relay.key")}
	for i := range 2 {
		lan := fmt.Sprintf("10.%d.0.", i+1)
		w.routers[i] = newA2ANetwork(t, lan+"1")
		w.routers[i].plug(internet, fmt.Sprint("198.51.100.", i+2))
		w.routers[i].sh(`echo 1 > /proc/sys/net/ipv4/ip_forward
			nft 'add table ip router
			add chain ip router out { type nat hook postrouting priority srcnat; }
			add rule ip router out oifname uplink masquerade %s
			add chain ip router own { type filter hook input priority filter; }
			add rule ip router own iifname uplink drop
			add chain ip router through { type filter hook forward priority filter; }'`, natFlags)
		w.agents[i], starts[i] = a2aHost(t, w.routers[i], lan+"2", lan+"1")
		starts[i]("")
		args = append(args, a2aField(t, w.agents[i].ask("/a2a pair"), "PeerID"))
		w.agents[i].Stop()
	}

	var printed rig.Output
	w.relay = exec.Command(rig.Program(t, "claw-p2p"), args...)
	w.relay.Stdout, w.relay.Stderr = &printed, &printed
	internet.inside(func() { rig.Must(t, w.relay.Start()) })
	t.Cleanup(func() { _, _ = w.relay.Process.Kill(), w.relay.Wait() })
	rig.Eventually(t, "the relay prints its addresses", func() bool { return strings.Count(printed.String(), "/p2p/") == 2 })
	for i := range 2 {
		relays := slices.DeleteFunc(strings.Fields(printed.String()), func(addr string) bool { return !strings.Contains(addr, transports[i]) })
		w.restart[i] = func() {
			starts[i](`relays = ["` + strings.Join(relays, `", "`) + `"]`)
			w.agents[i].eventuallySays("/a2a status", "Relay: ")
		}
		w.restart[i]()
	}
	w.agents[0].trust("wsl", w.agents[1])
	w.agents[1].trust("home", w.agents[0])
	return w
}

func TestA2ABehindStrictNATsUsesTheRelayAndOutlivesCutsAndKills(t *testing.T) {
	t.Parallel()
	w := newA2AInternet(t, "fully-random", [2]string{})
	home, wsl := w.agents[0], w.agents[1]
	home.says("/a2a ping wsl", "pong", "[relayed]")
	home.tool(`{"action":"ping","peer":"wsl"}`, `"relayed":true`)
	home.says("/a2a submit wsl hello", "Output: echo: hello")
	wsl.says("/a2a submit home hello", "Output: echo: hello")
	home.says("/a2a peers relayed", "wsl - connected-relayed (user=a2a:wsl) [relayed]")

	id := home.slowTask("wsl", wsl)
	for i, victim := range w.agents {
		victim.Kill()
		w.restart[i]()
		home.eventuallySays("/a2a resume wsl "+id+" --timeout 1", "State: running")
	}
	w.routers[0].sh("nft add rule ip router through drop")
	close(wsl.finish)
	wsl.eventuallySays("/a2a tasks active", "None.")
	home.says("/a2a resume wsl "+id+" --timeout 1", "Resumable: yes")
	w.routers[0].sh("nft flush chain ip router through")
	home.eventuallySays("/a2a resume wsl "+id, "Output: finished")
	wsl.ranOnce()
}

func TestA2ABehindOrdinaryNATsGoesDirect(t *testing.T) {
	t.Parallel()
	w := newA2AInternet(t, "", [2]string{"/tcp/", "/udp/"}) // so the relay sees a different port of each
	home := w.agents[0]
	home.says("/a2a submit wsl hello", "Output: echo: hello")
	rig.Eventually(t, "a hole is punched", func() bool {
		home.ask("/a2a submit wsl in use")
		return !strings.Contains(home.says("/a2a ping wsl", "pong"), "[relayed]")
	})
	rig.Must(t, w.relay.Process.Kill())
	home.says("/a2a submit wsl with no relay", "Output: echo: with no relay")
}

func TestA2AFindsPeersOnTheLocalNetwork(t *testing.T) {
	t.Parallel()
	lan := newA2ANetwork(t, "10.1.0.1")
	home, startHome := a2aHost(t, lan, "10.1.0.2", "10.1.0.1")
	wsl, startWSL := a2aHost(t, lan, "10.1.0.3", "10.1.0.1")
	startHome("")
	startWSL("")
	id := a2aField(t, wsl.ask("/a2a pair"), "PeerID")
	home.eventuallySays("/a2a peers discovered", id+" - discovered-untrusted")
	home.says("/a2a ping "+id, "pong")
	home.says("/a2a trust wsl "+id, "is trusted")
	wsl.trust("home", home)
	home.says("/a2a submit wsl hello", "Output: echo: hello")
}
