package cli

import (
	"fmt"
	"html"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"claw/internal/config"
	"claw/internal/disk"
)

type serviceCommand struct {
	Install   serviceInstall   `cmd:"" help:"Start the gateway now, and whenever this computer starts."`
	Uninstall serviceUninstall `cmd:"" help:"Stop it, and no longer start it."`
}

// A manager is the system's way to keep a user's program running.
type manager struct {
	file        string
	describe    func(program string, environment map[string]string) string
	start, stop [][]string
	// optional is run before start, and may fail.
	optional []string
}

func systemManager() (manager, error) {
	account, err := os.UserHomeDir()
	if err != nil {
		return manager{}, err
	}
	switch runtime.GOOS {
	case "linux":
		settings, err := os.UserConfigDir()
		systemctl := func(args ...string) []string { return append([]string{"systemctl", "--user"}, args...) }
		return manager{
			file: filepath.Join(settings, "systemd", "user", "claw.service"), describe: systemdUnit,
			optional: []string{"loginctl", "enable-linger"}, // else it ends with the last login
			start:    [][]string{systemctl("daemon-reload"), systemctl("enable", "claw.service"), systemctl("restart", "claw.service")},
			stop:     [][]string{systemctl("disable", "--now", "claw.service")},
		}, err
	case "darwin":
		file, domain := filepath.Join(account, "Library", "LaunchAgents", "claw.plist"), "gui/"+strconv.Itoa(os.Getuid())
		stop := []string{"launchctl", "bootout", domain, file}
		return manager{file: file, describe: launchdJob, optional: stop, start: [][]string{{"launchctl", "bootstrap", domain, file}}, stop: [][]string{stop}}, nil
	}
	return manager{}, fmt.Errorf("there is no systemd or launchd on %s; have the system run `claw serve`", runtime.GOOS)
}

func systemdUnit(program string, environment map[string]string) string {
	quote := func(s string) string { return strconv.Quote(strings.ReplaceAll(s, "%", "%%")) }
	var variables strings.Builder
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		fmt.Fprintf(&variables, "Environment=%s\n", quote(name+"="+environment[name]))
	}
	return fmt.Sprintf(`[Unit]
Description=Claw gateway

[Service]
ExecStart=%s serve
Restart=on-failure
RestartSec=5
KillMode=mixed
%s
[Install]
WantedBy=default.target
`, quote(program), &variables)
}

func launchdJob(program string, environment map[string]string) string {
	var variables strings.Builder
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		fmt.Fprintf(&variables, "    <key>%s</key><string>%s</string>\n", name, html.EscapeString(environment[name]))
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
  <key>Label</key><string>claw</string>
  <key>ProgramArguments</key><array><string>%s</string><string>serve</string></array>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>StandardErrorPath</key><string>%s</string>
  <key>EnvironmentVariables</key><dict>
%s  </dict>
</dict></plist>
`, html.EscapeString(program), html.EscapeString(filepath.Join(environment["CLAW_HOME"], "claw.log")), &variables)
}

// serviceEnvironment is what the gateway would read of this shell's variables, which a service does not inherit.
func serviceEnvironment(home string) map[string]string {
	names := strings.Fields(`PATH TZ ANTHROPIC_API_KEY OPENAI_API_KEY GEMINI_API_KEY OPENROUTER_API_KEY OLLAMA_HOST
		HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy`)
	settings, _ := os.ReadFile(filepath.Join(home, "config.toml")) // it is optional
	for _, match := range regexp.MustCompile(`_env\s*=\s*["'](\w+)`).FindAllStringSubmatch(string(settings), -1) {
		names = append(names, match[1])
	}
	environment := map[string]string{"CLAW_HOME": home}
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			environment[name] = value
		}
	}
	return environment
}

func runAll(commands ...[]string) error {
	for _, argv := range commands {
		if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, strings.TrimSpace(string(output)))
		}
	}
	return nil
}

type serviceInstall struct {
	Print bool `help:"Only print the service's file."`
}

func (c serviceInstall) Run(e *env) error {
	m, err := systemManager()
	if err != nil {
		return err
	}
	if _, err := config.Load(e.home); err != nil { // the service would only fail, out of sight
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	description := m.describe(program, serviceEnvironment(e.home))
	if c.Print {
		_, err := fmt.Print(description)
		return err
	}
	_ = os.Chmod(m.file, 0o600) // it holds keys, and takes the mode of an old one, if there is one
	if err := disk.WriteFile(m.file, []byte(description)); err != nil {
		return err
	}
	result := facts{"installed": true, "path": m.file}
	if err := runAll(m.optional); err != nil && runtime.GOOS == "linux" {
		result["warning"] = "The gateway will stop when you log out, since this failed: " + err.Error()
	}
	return report(result, runAll(m.start...))
}

type serviceUninstall struct{}

func (serviceUninstall) Run(*env) error {
	m, err := systemManager()
	if err == nil {
		err = runAll(m.stop...)
	}
	if err == nil {
		err = os.Remove(m.file)
	}
	return report(map[string]bool{"installed": false}, err)
}
