package skills

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"claw/internal/disk"
	"claw/internal/text"
)

const (
	maxDepth   = 6
	maxFolders = 2000      // looked into for skills, on one shelf
	maxFiles   = 5000      // of one skill
	maxBytes   = 64 << 20  // of one skill
	maxOwn     = 128 << 20 // past which no more of a workspace's skills are read
)

// incoming is the source of skills that are being added, whose shelf may itself be one.
const incoming = "incoming"

// A stamp is how a file looked when it was read, or that it was missing.
type stamp struct {
	path string
	info fs.FileInfo
}

// stampOf is called before a file is read.
func stampOf(path string) stamp {
	info, err := os.Stat(path) // nil for a missing file
	if err == nil {
		disk.Settle(info)
	}
	return stamp{path, info}
}

func (s stamp) stale() bool {
	now, _ := os.Stat(s.path)
	if s.info == nil || now == nil {
		return (s.info == nil) != (now == nil)
	}
	return !os.SameFile(s.info, now) || !s.info.ModTime().Equal(now.ModTime()) || s.info.Size() != now.Size() || s.info.Mode() != now.Mode()
}

// A skill is a folder with a SKILL.md, as it was when it was read. It is never changed.
type skill struct {
	manifest
	source  string
	dir     string // "" for a bundled one
	files   fs.FS
	file    string // SKILL.md, in its own letter case
	problem error

	flag, fingerprint string
	size              int64   // of what was read
	stamps            []stamp // of SKILL.md first, then of all else
}

// opener is a file system made of one function.
type opener func(name string) (*os.File, error)

func (o opener) Open(name string) (fs.File, error) {
	file, err := o(name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// A shelf is a folder of skills, read again where it has changed.
type shelf struct {
	source  string
	dir     string // "" for the bundled one, which cannot change and is not scanned
	tree    fs.FS
	inside  func(folder string) fs.FS // from which no link leads to what the skill's users may not read
	scanner func() *scanner

	mu      sync.Mutex
	read    bool
	folders []stamp
	skills  []*skill
}

// folderShelf is the shelf of a folder that the owner keeps. A skill on it may be a link.
func folderShelf(source, dir string, scanner func() *scanner) *shelf {
	return &shelf{source: source, dir: dir, tree: os.DirFS(dir), scanner: scanner, inside: func(folder string) fs.FS {
		return opener(func(name string) (*os.File, error) { return os.OpenInRoot(filepath.Join(dir, folder), name) })
	}}
}

// current returns the same slice until something changes. It costs one stat for each skill, or for each file if thorough.
func (s *shelf) current(thorough bool) []*skill {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.read && !slices.ContainsFunc(s.folders, stamp.stale) && !slices.ContainsFunc(s.skills, func(k *skill) bool { return k.stale(thorough) }) {
		return s.skills
	}
	known := map[string]*skill{}
	for _, k := range s.skills {
		if !k.stale(thorough) {
			known[k.dir] = k
		}
	}
	s.read, s.folders, s.skills = true, nil, nil
	s.walk(".", 0, known)
	return s.skills
}

func (k *skill) stale(thorough bool) bool {
	if thorough || len(k.stamps) == 0 {
		return slices.ContainsFunc(k.stamps, stamp.stale)
	}
	return k.stamps[0].stale()
}

func (s *shelf) walk(folder string, depth int, known map[string]*skill) {
	var dir string
	var before stamp
	if s.dir != "" {
		dir = filepath.Join(s.dir, folder)
		before = stampOf(dir)
	}
	entries, err := fs.ReadDir(s.tree, folder)
	i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), fileName) })
	switch {
	case i >= 0 && depth == 0 && s.source != incoming:
		s.refuse(folder, errors.New("a skill needs a folder of its own"))
	case i >= 0 && known[dir] != nil && dir != "":
		s.skills = append(s.skills, known[dir])
		return
	case i >= 0 && s.full():
		s.refuse(folder, fmt.Errorf("the skills before it hold %d MB", maxOwn>>20))
		return
	case i >= 0:
		s.skills = append(s.skills, s.load(folder, dir, entries[i].Name()))
		return
	case errors.Is(err, fs.ErrPermission):
		s.refuse(folder, fs.ErrPermission)
	}
	if dir != "" {
		s.folders = append(s.folders, before)
	}
	for _, entry := range entries {
		if len(s.folders)+len(s.skills) >= maxFolders {
			if depth == 0 {
				s.refuse(folder, fmt.Errorf("only the first %d folders were searched", maxFolders))
			}
			return
		}
		if !entry.Type().IsRegular() && !foreign(entry.Name()) && depth < maxDepth {
			s.walk(path.Join(folder, entry.Name()), depth+1, known)
		}
	}
}

func (s *shelf) full() bool {
	var size int64
	for _, k := range s.skills {
		size += k.size
	}
	return s.source == "workspace" && size >= maxOwn
}

// refuse lists a folder as a broken skill, so that its owner learns why it gave none.
func (s *shelf) refuse(folder string, problem error) {
	name := filepath.Base(filepath.Join(s.dir, folder))
	s.skills = append(s.skills, &skill{manifest: manifest{name: normalName(name)}, source: s.source, problem: fmt.Errorf("%s/: %w", name, problem)})
}

// foreign names the folders that tools fill, and those of skills on their way in or out.
func foreign(name string) bool {
	return slices.Contains([]string{".git", "node_modules", ".venv", "__pycache__", "__MACOSX"}, name) || strings.HasPrefix(name, passingPrefix)
}

func (s *shelf) load(folder, dir, file string) *skill {
	k := &skill{source: s.source, dir: dir, files: s.inside(folder), file: file}
	if dir != "" {
		k.stamps = []stamp{stampOf(filepath.Join(dir, file))}
	}
	content, err := readFile(k.files, file, maxFile)
	k.manifest, k.problem = parse(content, filepath.Base(filepath.Join(s.dir, folder)))
	if err != nil {
		k.problem = err
	}
	if k.problem == nil && dir != "" {
		k.problem = k.inspect(s.scanner())
	}
	if k.problem != nil {
		k.problem = fmt.Errorf("%s: %w", path.Join(folder, file), k.problem)
	}
	return k
}

// inspect scans, stamps and fingerprints all of a skill's files.
func (k *skill) inspect(scanner *scanner) error {
	sum := sha256.New()
	err := fs.WalkDir(k.files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() && foreign(entry.Name()) {
			return fs.SkipDir
		}
		k.stamps = append(k.stamps, stampOf(filepath.Join(k.dir, name)))
		if len(k.stamps) > maxFiles {
			return fmt.Errorf("it has more than %d files", maxFiles)
		}
		if !entry.Type().IsRegular() && name != k.file {
			return nil
		}
		content, err := readFile(k.files, name, maxBytes-k.size)
		if errors.Is(err, errTooLarge) {
			k.size = maxBytes
			return fmt.Errorf("its files are larger than %d MB", maxBytes>>20)
		}
		k.size += int64(len(content))
		_, _ = fmt.Fprintf(sum, "%q %x\n", name, sha256.Sum256(content))
		if k.flag == "" {
			k.flag = k.flagOf(scanner, name, content)
		}
		return err
	})
	k.fingerprint = hex.EncodeToString(sum.Sum(nil)[:10])
	return err
}

// flagOf scans one of the skill's files, unless it is binary data.
func (k *skill) flagOf(scanner *scanner, name string, content []byte) string {
	if name == k.file {
		return scanner.scan(text.Decode(content))
	}
	start := text.Decode(content[:min(len(content), 80)])
	if strings.Contains(start, "\x00") && !strings.HasPrefix(start, "#!") {
		return ""
	}
	if flag := scanner.scan(text.Decode(content)); flag != "" {
		return flag + " in " + text.Line(name, 100)
	}
	return ""
}

var errTooLarge = errors.New("too large")

func readFile(files fs.FS, name string, limit int64) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("%s is %w (over %d KiB)", name, errTooLarge, limit>>10)
	}
	return content, err
}
