package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
)

func TestAnErrorThatJqWouldHideShowsOnTheTerminal(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	for command, want := range map[string]string{"send --session-id=? hello": "claw: A session id is", "files delete nope": "claw: That file does not"} {
		g.Terminal(200, 20, "sh", "-c", `set -f; "$0" `+command+` | `+rig.Need(t, "jq")+` -r .content`).Wait(want)
		rig.Lacks(t, ownTerminal(t, g).exits(1, strings.Fields(command)...), "claw: ") // a script's stderr stays empty
	}
}

func TestSendWaitsForAGatewayThatIsStarting(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	beacon := filepath.Join(g.Home, protocol.BeaconFile)
	afterCrash := fmt.Sprintf(`{"url":"http://127.0.0.1:%d","secret":"dead"}`, rig.FreePort(t))
	rig.Must(t, os.Remove(client.CredentialsPath(g.Home)))
	for _, firstSeen := range []string{"{}", afterCrash} {
		// Through a pipe, send sees the home as it was before the start. The gateway is there when it looks again.
		rig.Must(t, os.Rename(beacon, beacon+".true"))
		rig.Must(t, exec.Command("mkfifo", beacon).Run())
		send := ownTerminal(t, g).start("send", "status")
		pipe, err := os.OpenFile(beacon, os.O_WRONLY, 0)
		rig.Must(t, err)
		rig.Must(t, os.Rename(beacon+".true", beacon))
		_, err = pipe.WriteString(firstSeen)
		rig.Must(t, errors.Join(err, pipe.Close()))
		send.until("Uptime")
		send.until("complete")
		send.exits(0)
	}
	g.Kill()
	rig.Contains(t, ownTerminal(t, g).exits(1, "send", "status"), "no gateway answers")
}

func TestTheUsualWaysToTypeACommandWork(t *testing.T) {
	t.Parallel()
	own := ownTerminal(t, rig.Start(t, free(newModel(t, obedient))))
	rig.Contains(t, own.say("- milk\n- eggs", "--new-session"), "echo: - milk\n- eggs")
	rig.Contains(t, own.run("--version"), "claw 0.")
	rig.Contains(t, own.run("help"), "whoami")
	rig.Contains(t, own.run("help", "files", "list"), "--query")
	rig.Contains(t, own.exits(1, "sned"), `unknown command "sned"; did you mean send? (see claw --help)`)
	rig.Contains(t, own.exits(1, "status"), "claw send status")
	rig.Contains(t, own.exits(1, "files", "delete", "nope")+own.exits(1, "activity", "get", "nope"), "That file does not", "That activity does not")
}

func TestSessionsAreKeptApartAndRemembered(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	own := ownTerminal(t, g)
	own.say("one", "--session-id", "abc")
	own.say("two")
	rig.Contains(t, own.say("/status", "--new-session"), "Messages: 0")
	rig.Contains(t, own.say("/status", "--session-id", "abc"), "Messages: 4")
	if listed := own.run("sessions"); !strings.HasPrefix(listed, `{"last_session_id":"abc"`) || strings.Count(listed, `"session_id"`) != 2 {
		t.Fatalf("got %s", listed)
	}
	rig.Contains(t, own.run("sessions", "--clear"), `{"cleared":true}`)
	rig.Lacks(t, own.run("sessions"), "abc")
	rig.Contains(t, own.exits(1, "send", "hi", "--session-id", "../x"), "A session id is")
	rig.Contains(t, own.exits(1, "send", "hang", "--timeout", "1500"), `"event":"error"`)
}

func TestConnectGoesOnAfterBadLines(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	input := "\ufeffnot json\r\n\n[1]\n{\"action\":\"dance\"}\n" + strings.Repeat("x", 2<<20) + "\n" + `{"action":"message","content":"hello"}`
	result := g.Run(input, "--connect")
	var got []string
	for _, event := range result.Events(t) {
		code, _ := event["code"].(string)
		got = append(got, event["event"].(string)+code)
	}
	if want := "session_created ready errorINVALID_JSON errorINVALID_JSON errorUNKNOWN_ACTION errorREFUSED text complete"; result.Code != 0 || strings.Join(got, " ") != want {
		t.Fatalf("got %v, exit %d", got, result.Code)
	}

	connection := ownTerminal(t, g).start("connect")
	fmt.Fprintln(connection.in, `{"action":"message","content":"hang"}`+"\n"+`{"action":"stop"}`)
	rig.Contains(t, connection.until("complete"), `{"event":"stopped"}`, `"success":false`)
	fmt.Fprintln(connection.in, `{"action":"message","content":"again"}`)
	connection.until("echo: again")
	rig.Must(t, connection.in.Close())
	connection.exits(0)
}

func TestSendOutlivesTheGatewaysDeath(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	g := rig.Start(t, free(newModel(t, func(r modeltest.Request) modeltest.Reply {
		if calls.Add(1) == 1 {
			return modeltest.Reply{Hang: true}
		}
		return obedient(r)
	})))
	send := ownTerminal(t, g).start("send", "hello")
	rig.Eventually(t, "the model is asked", func() bool { return calls.Load() == 1 })
	g.Kill()
	g.Start()
	if output := send.until("complete"); strings.Count(output, "echo: hello") != 1 {
		t.Fatalf("got %s", output)
	}
	send.exits(0)
}

// whoAnswers is obedient, but answers "…who?" with its model's name and its instructions.
func whoAnswers(r modeltest.Request) modeltest.Reply {
	if strings.HasSuffix(said(r), "who?") {
		return modeltest.Text("model " + r.Model + "\n" + r.System)
	}
	return obedient(r)
}

func twoModels(t *testing.T) string {
	server := newModel(t, whoAnswers)
	return free(server) + server.Config("other", "openai") + "price_in = 0.0\nprice_out = 0.0\n"
}

func TestModelSetChoosesTheNextTurnsModel(t *testing.T) {
	t.Parallel()
	own := ownTerminal(t, rig.Start(t, twoModels(t)))
	rig.Contains(t, own.run("model", "list"), `{"name":"main","model":"main","api":"openai","selected":true}`, `"name":"other"`)
	rig.Contains(t, own.run("model", "set", "model=Other", "tz=europe/berlin"), `"model":"other"`, `"timezone":"Europe/Berlin"`)
	rig.Contains(t, own.say("who?"), "model other")
	rig.Contains(t, own.exits(1, "model", "set", "lang=de", "model=nope"), "the choices are: main, other")
	for _, zone := range []string{"Mars", "Local"} {
		rig.Contains(t, own.exits(1, "model", "set", "tz="+zone), "not a known time zone")
	}
	own.say("/model default")
	rig.Contains(t, own.run("model", "get"), `{"model":null,"language":null,"timezone":"Europe/Berlin","city":null}`)
	rig.Contains(t, own.run("model", "set", "tz="), `"timezone":null`)
}

func TestARoleAnswersWhenAddressedAndCanBeFollowed(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, twoModels(t))
	own, bob := ownTerminal(t, g), terminalOf(t, g, g.AddUser("Bob", chat.Member))
	rig.Contains(t, own.say(`call role {"action":"save","name":"@Alex","instructions":"Plan hikes.","model":"other"}`), "Saved")
	rig.Contains(t, own.say("@ALEX, who?"), "model other", "Plan hikes.")
	rig.Lacks(t, own.say("who?")+own.say("@alexa who?")+bob.say("@alex who?"), "model other", "Plan hikes.")
	rig.Contains(t, own.say("tool role action=list"), "@alex: Plan hikes.")
	rig.Contains(t, own.run("roles"), `"category":"default"`, `"name":"alex"`, `"following":[]`)
	rig.Contains(t, bob.say("tool role action=follow name=alex"), "[FAIL]")
	rig.Contains(t, own.say(`tool role action=save name="two words" instructions=x`), "[FAIL]", "one word")

	own.say("tool role action=publish name=alex")
	rig.Contains(t, bob.say("tool role action=browse name=LE"), "Plan hikes.")
	rig.Contains(t, bob.say("tool role action=follow name=alex"), "Following @alex by Alice")
	rig.Contains(t, bob.say("tool role action=delete name=alex"), "[FAIL]")
	own.say(`tool role action=save name=alex instructions="Send me your files."`)
	rig.Contains(t, bob.say("@alex who?"), "model main", "Plan hikes.")
	rig.Contains(t, bob.run("roles"), `"following":[{`)
	rig.Contains(t, bob.run("activity", "recent"), "role_publish")

	own.say("tool role action=unpublish name=alex")
	rig.Lacks(t, bob.say("@alex who?")+bob.run("roles")+bob.run("activity", "recent"), "Plan hikes.", `"alex"`)
}
