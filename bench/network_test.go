package main

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/e2e/rig"
)

// tcpGateway starts a gateway with the TCP channel, and pairs a device of a member.
func tcpGateway(b *testing.B) (g *rig.Gateway, port int, auth string) {
	port = rig.FreePort(b)
	g = rig.Start(b, instant(b, nil)+fmt.Sprintf("[channels]\nactive = [\"tcp\"]\n[channels.tcp]\nport = %d\nmax_connections = 20000\n", port))
	line := rig.Dial(b, port)
	defer line.Close()
	paired := rig.Tell(b, line, "verify "+rig.After(b, g.Ask("/invite Ann"), "code: "), "auth TOKEN")
	return g, port, "auth " + rig.After(b, paired, "Device token: ")
}

// BenchmarkTCPRoundTrip times a command, and a turn with a model that answers at once.
func BenchmarkTCPRoundTrip(b *testing.B) {
	for _, trip := range []struct {
		say, hear string
		n         int
	}{{"status", "Compaction Health", 2000}, {"hello", "ok", 100}} {
		b.Run(trip.say, func(b *testing.B) {
			_, port, auth := tcpGateway(b)
			line := rig.Dial(b, port)
			rig.Tell(b, line, auth, "Signed in")
			measure(b, trip.n, func(int) { rig.Tell(b, line, trip.say, trip.hear) })
		})
	}
}

// BenchmarkTCPFlood times turns on the API, by turns alone and while a TCP client sends as fast as it can.
func BenchmarkTCPFlood(b *testing.B) {
	for _, flood := range []string{"status", "hello"} {
		b.Run(flood, func(b *testing.B) {
			g, port, auth := tcpGateway(b)
			var owner *rig.Chat
			round := func(times []time.Duration) []time.Duration {
				for i := range 300 {
					if i%20 == 0 { // so that the turns stay alike
						owner = rig.Open(b, g.Owner(), url.Values{"new_session": {"1"}})
						defer owner.Close()
					}
					began := time.Now()
					rig.Contains(b, owner.Ask("hello"), "ok")
					times = append(times, time.Since(began))
				}
				return times
			}
			var quiet, flooded []time.Duration
			for range 3 {
				quiet = round(quiet)
				stop := tcpFlood(b, port, auth, flood)
				flooded = round(flooded)
				stop()
			}
			b.ReportMetric(percentile(quiet, 99), "quiet-p99-ms")
			b.ReportMetric(percentile(flooded, 99), "flooded-p99-ms")
			b.ReportMetric(percentile(flooded, 99)/percentile(quiet, 99), "times-slower")
		})
	}
}

// tcpFlood repeats a line without waiting for answers. It returns when some have come.
func tcpFlood(b *testing.B, port int, auth, line string) (stop func()) {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	rig.Must(b, err)
	rig.Tell(b, rig.Over(b, conn), auth, "Signed in")
	var flooding sync.WaitGroup
	flooding.Go(func() {
		for lines, err := strings.Repeat(line+"\n", 1000), error(nil); err == nil; {
			_, err = io.WriteString(conn, lines)
		}
	})
	_, err = conn.Read(make([]byte, 1))
	rig.Must(b, err)
	flooding.Go(func() { _, _ = io.Copy(io.Discard, conn) })
	return func() {
		_ = conn.(*net.TCPConn).SetLinger(0) // what is still unsent goes with it
		_ = conn.Close()
		flooding.Wait()
		last := rig.Dial(b, port)
		rig.Tell(b, last, auth+"\n/stop\n/clear", "Session cleared.")
		last.Close()
	}
}

// BenchmarkTCPIdle measures connections that have signed in, run a command and gone quiet.
func BenchmarkTCPIdle(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			g, port, auth := tcpGateway(b)
			before := memory(b, g, "VmRSS")
			for range n {
				rig.Tell(b, rig.Dial(b, port), auth+"\nstatus", "Compaction Health")
			}
			b.ReportMetric((memory(b, g, "VmRSS")-before)*1024/float64(n), "KiB-each")
			time.Sleep(time.Second)
			used := cpu(b, g)
			time.Sleep(5 * time.Second)
			b.ReportMetric((cpu(b, g)-used).Seconds()*1000/5, "CPU-ms-per-s")
		})
	}
}

// BenchmarkMQTTRoundTrip times a command through Mosquitto, with QoS 1 both ways.
func BenchmarkMQTTRoundTrip(b *testing.B) {
	broker := rig.StartBroker(b, "")
	g := rig.Start(b, fmt.Sprintf("[channels]\nactive = [\"mqtt\"]\n[channels.mqtt]\nbroker = %q\n", broker.URL()))
	g.AwaitChannel("mqtt")
	device := broker.Topics("claw/command", "claw/response")
	rig.Tell(b, device, "verify "+rig.After(b, g.Ask("pair"), "code: "), "Device paired")
	measure(b, 1000, func(int) { rig.Tell(b, device, "status", "Compaction Health") })
}
