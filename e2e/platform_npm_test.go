package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/app"
)

func TestTheNpmPackageInstallsTheNativeProgram(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "npm_config_offline=true", "npm_config_cache="+dir+"/cache", "npm_config_prefix="+dir)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s %v: %v\n%s", program, args, err, out)
		}
		return string(out)
	}
	checkout, err := filepath.Abs("..")
	rig.Must(t, err)
	npm, tarball := rig.Need(t, "npm"), "claw-cli-"+app.Version+".tgz"
	rig.Contains(t, run(npm, "pack", "--silent", checkout), tarball)
	run(npm, "install", "--global", "./"+tarball)
	rig.Contains(t, run(dir+"/bin/claw", "version"), "building", "claw "+app.Version)
	rig.Lacks(t, run(dir+"/bin/claw-cli", "version"), "building")
	for _, name := range []string{"claw", "claw-cli"} {
		if strings.HasPrefix(cliFileText(t, dir+"/bin/"+name), "#!") {
			t.Errorf("%s is still a script", name)
		}
	}
}
