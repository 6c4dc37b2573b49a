package rig

import (
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A Line is a conversation in lines of text: with the TCP channel, or with a program.
type Line struct {
	t   testing.TB
	in  io.WriteCloser
	out interface {
		io.ReadCloser
		SetReadDeadline(time.Time) error
	}
	unread string
}

// Dial connects to a loopback port, once something listens there.
func Dial(t testing.TB, port int) *Line {
	t.Helper()
	var conn net.Conn
	Eventually(t, "the port is open", func() bool {
		var err error
		conn, err = net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(port))
		return err == nil
	})
	return Over(t, conn)
}

// Over talks on a connection, and closes it when the test ends.
func Over(t testing.TB, conn net.Conn) *Line {
	l := &Line{t: t, in: conn, out: conn}
	t.Cleanup(l.Close)
	return l
}

// Converse starts a program, and talks on its standard streams until the test ends.
func Converse(t testing.TB, cmd *exec.Cmd) *Line {
	t.Helper()
	in, err := cmd.StdinPipe()
	Must(t, err)
	out, written, err := os.Pipe()
	Must(t, err)
	defer written.Close()
	cmd.Stdout, cmd.Stderr = written, written
	Must(t, cmd.Start())
	l := &Line{t: t, in: in, out: out}
	t.Cleanup(func() {
		l.Close()
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	return l
}

// Close ends both directions.
func (l *Line) Close() { _, _ = l.in.Close(), l.out.Close() }

// CloseWrite ends the sending half of a connection.
func (l *Line) CloseWrite() { Must(l.t, l.in.(interface{ CloseWrite() error }).CloseWrite()) }

// Write sends bytes as they are.
func (l *Line) Write(p []byte) (int, error) { return l.in.Write(p) }

// Say sends a line.
func (l *Line) Say(line string) {
	l.t.Helper()
	_, err := io.WriteString(l.in, line+"\n")
	Must(l.t, err)
}

// Hear waits for more whole lines, and returns them without carriage returns.
func (l *Line) Hear() string {
	l.t.Helper()
	Must(l.t, l.out.SetReadDeadline(time.Now().Add(Patience)))
	for buffer := make([]byte, 4096); !strings.Contains(l.unread, "\n"); {
		n, err := l.out.Read(buffer)
		if l.unread += string(buffer[:n]); n == 0 && err != nil {
			l.t.Fatalf("no further line: %v", err)
		}
	}
	end := strings.LastIndex(l.unread, "\n") + 1
	lines := l.unread[:end]
	l.unread = l.unread[end:]
	return strings.ReplaceAll(lines, "\r", "")
}

// Rest waits until the other side has closed, and returns what it said until then.
func (l *Line) Rest() string {
	l.t.Helper()
	Must(l.t, l.out.SetReadDeadline(time.Now().Add(Patience)))
	rest, err := io.ReadAll(l.out)
	Must(l.t, err)
	return strings.ReplaceAll(l.unread+string(rest), "\r", "")
}

// A Talker is one person's end of any channel.
type Talker interface {
	// Say sends a message.
	Say(text string)
	// Hear waits for the next piece of what Claw says.
	Hear() string
}

// Await listens until each of the parts has been heard, and returns all that was.
func Await(t testing.TB, talker Talker, parts ...string) (heard string) {
	t.Helper()
	for _, part := range parts {
		func() {
			defer func() {
				if t.Failed() && !strings.Contains(heard, part) {
					t.Logf("waited for %q, and heard:\n%s", part, heard)
				}
			}()
			for !strings.Contains(heard, part) {
				heard += talker.Hear()
			}
		}()
	}
	return heard
}

// Tell says something, and awaits the parts.
func Tell(t testing.TB, talker Talker, text string, parts ...string) string {
	t.Helper()
	talker.Say(text)
	return Await(t, talker, parts...)
}

// After returns the word that follows a label, such as a code after "code: ".
func After(t testing.TB, text, label string) string {
	t.Helper()
	Contains(t, text, label)
	_, rest, _ := strings.Cut(text, label)
	return strings.Fields(rest)[0]
}
