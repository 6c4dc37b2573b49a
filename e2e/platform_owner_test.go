package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

func TestTheOwnerInvitesPlansGrantsAndRemoves(t *testing.T) {
	t.Parallel()
	tg, telegram := withTelegram(t)
	g := rig.Start(t, free(newModel(t, obedient))+telegram+"[plans.pro]\ndaily_usd = 15.0\nstorage_mb = 2\n")
	own := ownTerminal(t, g)
	tg.Say(7, "verify "+own.field("code", "users", "invite", "Carol", "Ann"))
	heard(t, tg, 7)
	rig.Contains(t, own.run("users"), `"display_name":"Carol Ann"`)

	user := g.AddUser("Bob", chat.Member)
	bob := terminalOf(t, g, user)
	rig.Contains(t, bob.exits(1, "users", "grant", "bob", "5"), "security:users")
	rig.Contains(t, own.exits(1, "users", "plan", "bob", "gold"), "there are: pro, free")
	own.exits(1, "users", "grant", "bob", "1e300")
	own.run("users", "plan", "bob", "Pro")
	own.run("users", "grant", user.ID, "2.5")
	rig.Contains(t, bob.run("balance")+bob.run("storage"), "Credits: 17.50\n Membership: pro", `"limit_bytes":2097152`)

	bob.say("my secret is zanzibar")
	bob.say("tool role action=save name=spy instructions=zanzibar")
	bob.say("tool activity action=comment text=zanzibar桑给巴尔 id=" + lastWord(own.say("tool activity action=topic title=Islands")))
	bob.run("upload", cliFile(t, t.TempDir(), "zanzibar 桑给巴尔.txt", "zanzibar")) // an index holds pieces of the name
	rig.Must(t, os.Chmod(filepath.Join(filepath.Dir(g.Workspace()), user.ID, "uploads"), 0o500))
	rig.Contains(t, own.exits(1, "users", "remove", "bob"), "--yes")
	own.exits(1, "users", "remove", "alice", "--yes")
	working := bob.start("send", `call activity {"action":"publish","text":"zanzibar"}`, "--session-id", "zanzibar")
	working.until("/approve")
	own.run("users", "remove", "bob", "--yes")
	rig.Must(t, working.cmd.Process.Kill()) // the test's tokens belong to no device, whose removal would end it
	working.exits(-1)
	bob.exits(2, "whoami")
	rig.Lacks(t, own.run("users")+own.run("activity", "recent"), "Bob", "zanzibar")
	rig.Contains(t, own.run("users", "remove", "telegram 1001", "--yes"), "Take 1001 out of [channels.telegram]")
	g.Stop()
	if n, err := store.One(g.DB().Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM log WHERE space = $1`, user.ID); n != 0 || err != nil {
		t.Errorf("%d entries of the log are left, %v", n, err)
	}
	for _, name := range filesBelow(g.Home) {
		if content := name + cliFileText(t, filepath.Join(g.Home, name)); strings.Contains(content, "zanzibar") || strings.Contains(content, "桑给") {
			t.Errorf("%s still holds the user's data", name)
		}
	}
}

func TestAUserIsRemovedWithALongLogAndAWorkspaceInDisorder(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	user, own := g.AddUser("Bob", chat.Member), ownTerminal(t, g)
	own.say("hello")
	for _, session := range []string{"a", "b"} {
		terminalOf(t, g, user).say("hello", "--session-id", session)
	}
	for range 7 { // 256 entries in each session, which is several batches
		_, err := g.DB().Exec(t.Context(), `INSERT INTO log (conversation, space, kind, text, detail, created_at)
			SELECT conversation, space, kind, text, detail, created_at FROM log WHERE space = $1`, user.ID)
		rig.Must(t, err)
	}
	workspace, elsewhere := filepath.Join(filepath.Dir(g.Workspace()), user.ID), cliFile(t, t.TempDir(), "kept.txt", "kept")
	rig.Must(t, os.MkdirAll(workspace, 0o700))
	rig.Must(t, os.Symlink(filepath.Dir(elsewhere), filepath.Join(workspace, "overflow")))

	own.run("users", "remove", "bob", "--yes")
	if n, err := store.One(g.DB().Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM log`); n != 2 {
		t.Errorf("%d entries are left, want the owner's 2: %v", n, err)
	}
	if _, err := os.Stat(workspace); err == nil || cliFileText(t, elsewhere) != "kept" {
		t.Error("the workspace is left, or a file outside it has changed")
	}
}

func TestBackupAndRestoreWorkWhileTheGatewayRuns(t *testing.T) {
	t.Parallel()
	g := rig.NewOn(t, "", free(newModel(t, obedient))).Start()
	own, dir := ownTerminal(t, g), t.TempDir()
	own.say("before")
	id := own.field("file_id", "upload", cliFile(t, dir, "a.txt", "kept"))
	rig.Must(t, os.Symlink("/nowhere", filepath.Join(g.Workspace(), "link")))
	rig.Contains(t, own.exits(1, "backup", filepath.Join(dir, "a.txt")), "not replaced")
	rig.Must(t, os.Chmod(cliFile(t, g.Workspace(), "locked", ""), 0))
	archive := own.field("path", "backup", dir)

	own.say("after")
	own.run("files", "delete", id)
	cliFile(t, g.Workspace(), "later.txt", "later")
	whole := cliFileText(t, archive)
	for _, damaged := range []string{whole[:len(whole)/2], whole[:200] + "damage" + whole[206:]} {
		own.exits(1, "restore", cliFile(t, dir, "damaged.zip", damaged))
	}
	rig.Contains(t, own.say("/status"), "Messages: 5")

	restored := func(term cliTerminal) {
		rig.Contains(t, term.say("/status"), "Messages: 3")
		rig.Contains(t, cliFileText(t, term.field("path", "download", id, "-o", dir)), "kept")
		rig.Contains(t, strings.Join(filesBelow(term.g.Workspace()), " "), "link locked uploads/a.txt")
	}
	replaced := own.field("replaced_data", "restore", archive)
	restored(own)
	rig.Contains(t, strings.Join(filesBelow(replaced), " "), "claw.db", "later.txt")

	moved := rig.NewOn(t, "", free(newModel(t, obedient)))
	ownTerminal(t, moved).run("restore", archive)
	restored(ownTerminal(t, moved.Start()))
}

func TestBackupAndRestoreOnPostgreSQL(t *testing.T) {
	t.Parallel()
	rig.Need(t, "pg_dump")
	shared := t.TempDir()
	g := rig.NewOn(t, storetest.PostgresURL(t), free(newModel(t, obedient))+"[storage]\nfiles = '"+shared+"'\n").Start()
	own, dir := ownTerminal(t, g), t.TempDir()
	id := own.field("file_id", "upload", cliFile(t, dir, "a.txt", "kept"))
	archive := own.field("path", "backup", dir)
	own.run("files", "delete", id)
	rig.Contains(t, own.exits(1, "restore", archive), "stop every gateway")
	later := own.field("file_id", "upload", cliFile(t, dir, "b.txt", "later"))
	g.Stop()
	rig.Contains(t, cliFileText(t, filepath.Join(own.field("replaced_data", "restore", archive), "claw.pgdump")), later)
	g.Start()
	rig.Contains(t, cliFileText(t, own.field("path", "download", id, "-o", dir)), "kept")
	if n, err := store.One(g.DB().Read(t.Context()), store.Column[int], `SELECT COUNT(*) FROM users`); n != 1 {
		t.Fatalf("%d users, %v", n, err)
	}
}

func TestServiceInstallWritesAUnitThatSystemdAccepts(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("systemd is Linux's")
	}
	g, bin := rig.New(t, "[server]\nmetrics_token_env = \"MY_KEY\"\n"), t.TempDir()
	for _, name := range []string{"systemctl", "loginctl"} {
		rig.Must(t, os.Chmod(cliFile(t, bin, name, "#!/bin/sh\necho \"$*\" >> "+bin+"/calls\n"), 0o700))
	}
	own := ownTerminal(t, g)
	own.env = []string{"PATH=" + bin, `MY_KEY=1:"50%"`, "UNRELATED=secret"}
	unit := own.field("path", "service", "install")
	rig.Must(t, os.Chmod(unit, 0o644))
	own.run("service", "install")
	if info, err := os.Stat(unit); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("others can read the keys: %v", err)
	}
	rig.Contains(t, cliFileText(t, unit), `ExecStart="`+rig.Program(t, "claw")+`" serve`, `Environment="CLAW_HOME=`+g.Home, `Environment="MY_KEY=1:\"50%%\""`)
	rig.Lacks(t, cliFileText(t, unit), "UNRELATED")
	rig.Contains(t, cliFileText(t, bin+"/calls"), "enable-linger\n--user daemon-reload\n--user enable claw.service\n--user restart claw.service")
	if out, err := exec.Command(rig.Need(t, "systemd-analyze"), "verify", "--man=no", unit).CombinedOutput(); err != nil || strings.Contains(string(out), "claw.service") {
		t.Fatalf("%v: %s", err, out)
	}
	own.run("service", "uninstall")
	if _, err := os.Stat(unit); err == nil {
		t.Fatal("the unit is still there")
	}
}

func TestBashCompletesCommandsAndFlags(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{"up": "upload", "activity w": "watch", "tasks --tree --date-f": "--date-from", "completion ''": "bash zsh fish", "upload ''": ""} {
		bash := exec.Command(rig.Need(t, "bash"), "-c", `source <("$0" completion bash); COMP_WORDS=("$0" `+line+`)
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _claw "$0"; echo -n "${COMPREPLY[*]}"`, rig.Program(t, "claw"))
		if got, err := bash.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("claw %s: want %q, got %q, %v", line, want, got, err)
		}
	}
}
