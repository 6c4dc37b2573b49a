package skills

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"claw/internal/chat"
	"claw/internal/disk"
	"claw/internal/text"
)

// passingPrefix starts the name of a folder that holds skills on their way in or out, so that a gateway never sees half of one.
const passingPrefix = ".claw-"

// Add copies the skills of a folder or a git repository into the home: those named, or all. It runs none of their code.
func (l *Library) Add(ctx context.Context, from string, names []string, replace bool) ([]Entry, error) {
	stage, err := l.stage()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(stage)
	dir, err := obtain(ctx, from, filepath.Join(stage, "clone"))
	if err != nil {
		return nil, err
	}
	found, err := choose(folderShelf(incoming, dir, l.scanner).current(false), names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	installed := l.home.current(false)
	for _, k := range found {
		_, err := os.Lstat(filepath.Join(l.home.dir, k.name))
		if taken := err == nil || named(installed, k.name) != nil; taken && !replace {
			return nil, fmt.Errorf("%s is already installed; --force replaces it", k.name)
		}
		if err := copySkill(k, filepath.Join(stage, "new", k.name)); err != nil {
			return nil, fmt.Errorf("%s: %w", k.name, err)
		}
	}
	for _, k := range found {
		if old := named(installed, k.name); old != nil {
			if err := l.takeOut(old, stage); err != nil {
				return nil, err
			}
		}
		if err := os.Rename(filepath.Join(stage, "new", k.name), filepath.Join(l.home.dir, k.name)); err != nil {
			return nil, err
		}
	}
	return keep(l.List(chat.User{Rank: chat.Owner}), func(e Entry) bool { return named(found, e.Name) != nil }), nil
}

// Remove deletes a skill from the home. Of one that is linked there, it deletes the link.
func (l *Library) Remove(name string) error {
	k := named(l.home.current(false), normalName(name))
	if k == nil && named(l.bundled.current(false), normalName(name)) != nil {
		return fmt.Errorf("%[1]s comes with Claw; to turn it off, set disabled = true under [skills.%[1]s] in config.toml", normalName(name))
	} else if k == nil {
		return fmt.Errorf("there is no skill %q in %s", name, l.home.dir)
	}
	stage, err := l.stage()
	if err != nil {
		return err
	}
	return errors.Join(l.takeOut(k, stage), os.RemoveAll(stage))
}

func (l *Library) takeOut(k *skill, stage string) error {
	if above := filepath.Dir(k.dir); above != l.home.dir && linked(l.home.dir, above) {
		return fmt.Errorf("%s lies in a linked folder, which Claw leaves alone", k.dir)
	}
	return os.Rename(k.dir, filepath.Join(stage, "old-"+k.name))
}

func (l *Library) stage() (string, error) {
	if err := os.MkdirAll(l.home.dir, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(l.home.dir, passingPrefix)
}

func named(skills []*skill, name string) *skill {
	if i := slices.IndexFunc(skills, func(k *skill) bool { return k.name == name && k.files != nil }); i >= 0 {
		return skills[i]
	}
	return nil
}

func choose(found []*skill, names []string) (chosen []*skill, err error) {
	if len(found) == 0 {
		return nil, errors.New("there is no " + fileName)
	}
	if len(names) == 0 {
		for _, k := range found {
			names = append(names, k.name)
		}
	}
	for _, name := range names {
		switch k := named(found, normalName(name)); {
		case k == nil:
			return nil, fmt.Errorf("there is no skill %q", name)
		case k.problem != nil:
			return nil, fmt.Errorf("%w (to take other skills of a collection, name them)", k.problem)
		case !slices.Contains(chosen, k):
			chosen = append(chosen, k)
		}
	}
	return chosen, nil
}

// obtain returns the folder that a path or an address stands for, cloning it if need be.
func obtain(ctx context.Context, from, clone string) (string, error) {
	if info, err := os.Stat(from); err == nil {
		if from, err = filepath.Abs(from); err != nil || info.IsDir() {
			return from, err
		}
		return folderOf(from, clone)
	} else if !strings.Contains(from, "://") && !strings.Contains(from, "@") {
		return "", err
	}
	args := []string{"-c", "core.symlinks=false", "clone", "--quiet", "--depth=1"}
	repository, within, _ := strings.Cut(from, "/tree/") // a folder's address, as a browser shows it
	branch, folder, _ := strings.Cut(within, "/")
	if branch != "" {
		args = append(args, "--branch="+branch)
	}
	clone = filepath.Join(clone, normalName(strings.TrimSuffix(filepath.Base(repository), ".git")))
	if said, err := exec.CommandContext(ctx, "git", append(args, "--", repository, clone)...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("git clone: %w: %s", err, text.Line(string(said), 400))
	}
	return filepath.Join(clone, filepath.Clean("/"+folder)), nil
}

// folderOf returns the folder of a SKILL.md if that bears the skill's name. Any other,
// such as Downloads, is not for everyone to read, so the file is copied alone to a folder below spare.
func folderOf(file, spare string) (string, error) {
	dir, name := filepath.Dir(file), filepath.Base(file)
	if !strings.EqualFold(name, fileName) {
		return "", fmt.Errorf("%s is neither a folder nor a %s", file, fileName)
	}
	content, err := readFile(os.DirFS(dir), name, maxFile)
	if err != nil {
		return "", err
	}
	if m, _ := parse(content, ""); m.name == normalName(filepath.Base(dir)) { // a fault shows when it is loaded
		return dir, nil
	}
	spare = filepath.Join(spare, filepath.Base(dir))
	return spare, disk.WriteFile(filepath.Join(spare, fileName), content)
}

// copySkill copies plain files, and what links to files inside the skill lead to.
func copySkill(k *skill, to string) error {
	return fs.WalkDir(k.files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && foreign(entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, name), 0o700)
		}
		info, err := fs.Stat(k.files, name)
		if err != nil {
			return err
		}
		content, err := readFile(k.files, name, maxBytes)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, name), content, 0o600|info.Mode()&0o100)
	})
}
