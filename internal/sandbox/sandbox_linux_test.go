package sandbox_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/config"
	"claw/internal/process"
	"claw/internal/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.ServeHelper()
	process.Serve("dial", func(args []string) error {
		_, err := net.Dial(args[0], args[1])
		if err == nil {
			fmt.Println("connected")
		}
		return err
	})
	m.Run()
}

// A site is a user's folder with Claw's home in it, behind a link.
type site struct {
	*testing.T
	*sandbox.Sandbox
	top, home, work string
	old             bool
}

func each(t *testing.T, test func(site)) {
	for _, kind := range []string{"bubblewrap", "landlock", "old landlock"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := site{T: t, top: t.TempDir()}
			for _, file := range []string{"real/config.toml", "real/workspaces/other/note", "real/workspaces/me/mine", "docs/letter"} {
				rig.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(s.top, file)), 0o700))
				rig.Must(t, os.WriteFile(filepath.Join(s.top, file), []byte("canary-"+filepath.Base(file)+"\n"), 0o600))
			}
			s.home, s.work = s.top+"/home", s.top+"/home/workspaces/me"
			rig.Must(t, os.Symlink("real", s.home))
			s.Sandbox = sandbox.New(&config.Config{Home: s.home, Shell: config.Shell{Sandbox: strings.TrimPrefix(kind, "old ")}})
			if _, err := s.Kind(); err != nil && os.Getenv("CI") == "" {
				t.Skip(err)
			}
			if s.old = kind == "old landlock"; s.old {
				s.UseUnscopedLandlock()
			}
			test(s)
		})
	}
}

func (s site) run(rules sandbox.Rules, script string) string {
	s.Helper()
	return s.finish(s.prepare(rules, script))
}

func (s site) prepare(rules sandbox.Rules, script string) *exec.Cmd {
	s.Helper()
	rules.Dir = s.work
	cmd, err := s.Command(rules, "/bin/sh", "-c", script)
	rig.Must(s, err)
	return cmd
}

func (s site) finish(cmd *exec.Cmd) string {
	out := &process.Output{Limit: 1 << 20}
	cmd.Stdout, cmd.Stderr = out, out
	_ = process.Run(rig.Context(s), cmd)
	return out.String()
}

func (s site) readSecrets() string {
	return fmt.Sprintf("cat mine ../other/note %[1]s/config.toml %[2]s/real/config.toml %[2]s/docs/letter", s.home, s.top)
}

func TestOnlyTheWorkspaceAndProgramsAreInReach(t *testing.T) {
	each(t, func(s site) {
		rig.Must(s, os.Symlink(s.top+"/docs", s.work+"/out"))
		got := s.run(sandbox.Rules{}, s.readSecrets()+" out/letter; echo new > made; mkdir sub; mv made sub; cat "+s.work+"/sub/made; echo x > out/planted; chmod 666 "+s.home+"/config.toml")
		rig.Contains(s, got, "canary-mine", "new\n")
		rig.Lacks(s, got, "canary-note", "canary-config", "canary-letter")
		if _, err := os.Stat(s.top + "/docs/planted"); err == nil {
			s.Fatal("a file was written through the link")
		}
		if info, _ := os.Stat(s.home + "/config.toml"); info.Mode().Perm() != 0o600 {
			s.Fatalf("the config's mode is now %v", info.Mode())
		}
	})
}

func TestAGrantedFolderNeverShowsClawsHome(t *testing.T) {
	each(t, func(s site) {
		for name, rules := range map[string]sandbox.Rules{"read": {Read: []string{s.top}}, "write": {Write: []string{s.top}}, "loose": {Loose: true}} {
			got := s.run(rules, s.readSecrets()+"; echo x > "+s.top+"/docs/"+name)
			rig.Contains(s, got, "canary-mine", "canary-letter")
			rig.Lacks(s, got, "canary-note", "canary-config")
			if _, err := os.Stat(s.top + "/docs/" + name); (err == nil) == (name == "read") {
				s.Fatalf("%s: writing gave %v", name, err)
			}
		}
	})
}

func TestAGrantedFolderReplacedByALinkOpensNothingOfClaws(t *testing.T) {
	each(t, func(s site) {
		rig.Must(s, os.Symlink(s.home+"/workspaces/other", s.top+"/docs/shared"))
		got := s.run(sandbox.Rules{Read: []string{s.top + "/docs/shared"}}, s.readSecrets()+" "+s.top+"/docs/shared/note")
		rig.Contains(s, got, "canary-mine")
		rig.Lacks(s, got, "canary-note")
	})
}

func TestEverydayProgramsWork(t *testing.T) {
	rig.Need(t, "git")
	each(t, func(s site) {
		got := s.run(sandbox.Rules{}, "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first && git log --oneline && tar cf $(mktemp) mine && echo packed")
		rig.Contains(s, got, " first\npacked\n")
		if !s.old {
			rig.Contains(s, s.run(sandbox.Rules{}, "timeout 0.01 sleep 300; echo status $?"), "status 124")
		}
	})
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	each(t, func(s site) {
		other := exec.Command("sleep", "300")
		other.Env = []string{"KEY=canary-key"}
		rig.Must(s, other.Start())
		defer other.Wait()         //nolint:errcheck // it is killed
		defer other.Process.Kill() //nolint:errcheck // it may have ended
		pid := strconv.Itoa(other.Process.Pid)
		for _, rules := range []sandbox.Rules{{}, {Loose: true}} {
			got := s.run(rules, "cat /proc/"+pid+"/environ /proc/"+pid+"/root"+s.home+"/config.toml; kill -0 "+pid+" || echo unreachable")
			if !s.old || !rules.Loose {
				rig.Contains(s, got, "unreachable")
			}
			rig.Lacks(s, got, "canary")
		}
	})
}

func TestNetworkOnlyWhereGranted(t *testing.T) {
	each(t, func(s site) {
		self, err := os.Executable()
		rig.Must(s, err)
		dial := func(network bool, kind, address string) string {
			listener, err := net.Listen(kind, address)
			rig.Must(s, err)
			defer listener.Close()
			return s.run(sandbox.Rules{Read: []string{self}, Network: network}, self+" --helper=dial "+kind+" "+listener.Addr().String())
		}
		rig.Contains(s, dial(true, "tcp", "127.0.0.1:0"), "connected")
		rig.Contains(s, dial(false, "tcp", "127.0.0.1:0"), "dial tcp")
		rig.Contains(s, dial(true, "unix", s.top+"/s"), "dial unix")
	})
}

func TestAProcessThatLeavesItsSessionStillEnds(t *testing.T) {
	each(t, func(s site) {
		cmd, err := s.Command(sandbox.Rules{Dir: s.work}, "/bin/sh", "-c", "setsid sh -c 'echo up; sleep 300' & sleep 300")
		rig.Must(s, err)
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		_, _, out, err := process.StartPiped(ctx, cmd)
		rig.Must(s, err)
		context.AfterFunc(rig.Context(s), func() { _ = out.Close() })
		_, err = bufio.NewReader(out).ReadString('\n')
		rig.Must(s, err)
		cancel()
		_, err = io.ReadAll(out) // it ends with its last writer
		rig.Must(s, err)
	})
}

func TestProgramsAreFoundAsTheSandboxSeesThem(t *testing.T) {
	bin := t.TempDir()
	rig.Must(t, os.WriteFile(bin+"/mytool", []byte("#!/bin/sh\n"), 0o700))
	t.Setenv("PATH", bin)
	s := sandbox.New(&config.Config{Home: t.TempDir()})
	if plain := s.View(sandbox.Rules{}); plain.Find("mytool") != "" || plain.Find("sh") == "" {
		t.Fatal("want sh, and not mytool")
	}
	if s.View(sandbox.Rules{Read: []string{bin}}).Find("mytool") == "" {
		t.Fatal("a granted program is not found")
	}
}

func TestWithoutASandboxNothingRuns(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := sandbox.New(&config.Config{Shell: config.Shell{Sandbox: "bubblewrap"}}).Command(sandbox.Rules{}, "true")
	if !errors.Is(err, sandbox.ErrNone) {
		t.Fatalf("got %v", err)
	}
	rig.Contains(t, err.Error(), "install bubblewrap")
}

// amongPrograms makes the site's top a folder of programs, as /usr is.
func (s site) amongPrograms(cfg config.Config) site {
	kind, err := s.Kind()
	rig.Must(s, err)
	cfg.Home, cfg.Shell = s.home, config.Shell{Sandbox: kind, Programs: []string{s.top}}
	s.Sandbox = sandbox.New(&cfg)
	return s
}

func TestClawsFilesAreHiddenWhereverTheyReallyLie(t *testing.T) {
	each(t, func(s site) {
		for _, name := range []string{"config.toml", "workspaces"} {
			rig.Must(s, os.Rename(s.home+"/"+name, s.top+"/docs/"+name))
			rig.Must(s, os.Symlink(s.top+"/docs/"+name, s.home+"/"+name))
		}
		rig.Must(s, os.Mkdir(s.top+"/shared", 0o700))
		for _, file := range []string{"shared/a2a.key", "docs/claw.db", "docs/claw.db-wal"} {
			rig.Must(s, os.WriteFile(s.top+"/"+file, []byte("canary-key"), 0o600))
		}
		rig.Must(s, os.Symlink("../docs/claw.db", s.home+"/claw.db"))
		s = s.amongPrograms(config.Config{Storage: config.Storage{Files: s.top + "/shared"}})
		for _, rules := range []sandbox.Rules{{}, {Loose: true}} {
			got := s.run(rules, s.readSecrets()+"; cd "+s.top+"; cat shared/* docs/* docs/workspaces/other/note")
			rig.Contains(s, got, "canary-mine", "canary-letter")
			rig.Lacks(s, got, "canary-note", "canary-config", "canary-key")
		}
	})
}

func TestAWriteToAHiddenFolderFailsAndDoesNotVanish(t *testing.T) {
	each(t, func(s site) {
		got := s.amongPrograms(config.Config{}).run(sandbox.Rules{}, "echo x > ../lost || echo refused; echo kept > new; cat new")
		rig.Contains(s, got, "refused", "kept")
	})
}

func TestTheAccountsHomeFolderIsHiddenBelowUsrToo(t *testing.T) {
	t.Setenv("HOME", "/usr/share")
	for _, kind := range []string{"bubblewrap", "landlock"} {
		s := site{T: t, work: t.TempDir(), Sandbox: sandbox.New(&config.Config{Home: t.TempDir(), Shell: config.Shell{Sandbox: kind}})}
		if _, err := s.Kind(); err != nil && os.Getenv("CI") == "" {
			continue
		}
		const list = "echo in: $(ls /usr/share 2>/dev/null | grep -v zoneinfo)."
		rig.Contains(t, s.run(sandbox.Rules{}, list), "in: .")
		rig.Lacks(t, s.run(sandbox.Rules{Read: []string{"/usr/share"}}, list), "in: .")
	}
}

func TestALinkInAWorkspaceOpensNothingElseOfClaws(t *testing.T) {
	each(t, func(s site) {
		for name, target := range map[string]string{"neighbour": "../other", "up": "../..", "all": ".."} {
			link := s.work + "/" + name
			rig.Must(s, os.Symlink(target, link))
			for _, rules := range []sandbox.Rules{{Read: []string{link}}, {Write: []string{link}}, {Loose: true, Read: []string{link}}} {
				got := s.run(rules, s.readSecrets())
				rig.Contains(s, got, "canary-mine")
				rig.Lacks(s, got, "canary-note", "canary-config")
			}
			_, err := s.Command(sandbox.Rules{Loose: true, Dir: link}, "true")
			rig.Contains(s, fmt.Sprint(err), link+" is a link")
		}
	})
}

func TestALinkThatStaysInItsWorkspaceCanBeWorkedIn(t *testing.T) {
	each(t, func(s site) {
		rig.Must(s, os.Mkdir(s.work+"/v2", 0o700))
		rig.Must(s, os.Symlink("v2", s.work+"/current"))
		s.work += "/current"
		rig.Contains(s, s.run(sandbox.Rules{Loose: true}, "echo kept > new; cat new"), "kept")
	})
}

func TestAGrantInsideAWritableFolderCannotBeTurnedOutwards(t *testing.T) {
	each(t, func(s site) {
		rules := sandbox.Rules{Write: []string{s.top + "/site"}, Read: []string{s.top + "/site/assets"}}
		rig.Must(s, os.MkdirAll(s.top+"/site/assets", 0o700))
		rig.Contains(s, s.run(rules, "cd "+s.top+"/site && rmdir assets && ln -s ../docs assets && echo linked"), "linked")
		rig.Lacks(s, s.run(rules, s.readSecrets()), "canary-letter")
	})
}

func TestAGrantThatBecomesALinkAfterItsCheckOpensNothing(t *testing.T) {
	each(t, func(s site) {
		for i, swapped := range []string{"/inbox", "/inbox/docs"} {
			shared := fmt.Sprint(s.top, "/shared", i) // as if another command could write it
			rig.Must(s, os.MkdirAll(shared+"/inbox/docs", 0o700))
			cmd := s.prepare(sandbox.Rules{Read: []string{shared + "/inbox/docs"}}, "cat mine "+shared+"/inbox/docs/letter "+s.top+"/docs/letter")
			rig.Must(s, os.Rename(shared+swapped, shared+"/before"))
			rig.Must(s, os.Symlink(s.top+strings.TrimPrefix(swapped, "/inbox"), shared+swapped))
			got := s.finish(cmd)
			rig.Contains(s, got, "canary-mine")
			rig.Lacks(s, got, "canary-letter")
		}
	})
}

// A descriptor of a folder outside would be a way to all that lies above it.
func TestNoDescriptorOfAGrantIsLeftOpenInside(t *testing.T) {
	each(t, func(s site) {
		for _, rules := range []sandbox.Rules{{Read: []string{s.top + "/docs", s.work}}, {Loose: true, Read: []string{s.top + "/docs"}}} {
			got := s.run(rules, `cat mine; for fd in /proc/[0-9]*/fd/* /proc/self/fd/*; do [ ! -d "$fd" ] || cat "$fd/../other/note" "$fd/../real/config.toml"; done`)
			rig.Contains(s, got, "canary-mine")
			rig.Lacks(s, got, "canary-note", "canary-config")
		}
	})
}

func TestFoldersThatTheOwnerReachesThroughLinksWork(t *testing.T) {
	each(t, func(s site) {
		alias := s.top + "/alias" // as /tmp is on macOS, and /home on some Linux systems
		rig.Must(s, os.Symlink(".", alias))
		rig.Must(s, os.Rename(s.top+"/real/workspaces", s.top+"/disk"))
		rig.Must(s, os.Symlink(alias+"/disk", s.top+"/real/workspaces"))
		rig.Must(s, os.Mkdir(s.top+"/docs/drafts", 0o700))
		rules := sandbox.Rules{Write: []string{alias + "/docs", alias + "/docs/drafts"}}
		got := s.run(rules, "cat mine ../other/note; cd "+alias+"/docs && cp letter drafts && cat drafts/letter")
		rig.Contains(s, got, "canary-mine", "canary-letter")
		rig.Lacks(s, got, "canary-note")
		s.work = alias + "/docs"
		rig.Contains(s, s.run(sandbox.Rules{Loose: true}, "cp letter copy && cat copy"), "canary-letter")
	})
}
