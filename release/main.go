// Release builds Claw's archives for Linux, macOS and Windows into dist/. Run it from the root of the checkout:
//
//	go run ./release [SYSTEM/ARCH ...]
//
// Each archive unpacks to a folder of programs, and is also an npm package that needs neither Go nor an install script.
package main

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"claw/internal/app"
)

const dist = "dist"

func main() {
	log.SetFlags(0)
	targets := os.Args[1:]
	if len(targets) == 0 {
		targets = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}
	}
	var sums []byte
	for _, target := range targets {
		system, arch, _ := strings.Cut(target, "/")
		name := fmt.Sprintf("claw-%s-%s-%s", app.Version, system, arch)
		sum, err := release(name, system, arch)
		if err != nil {
			log.Fatalf("%s: %v", target, err)
		}
		sums = fmt.Appendf(sums, "%x  %s.tgz\n", sum, name)
		fmt.Println(filepath.Join(dist, name+".tgz"))
	}
	if err := os.WriteFile(filepath.Join(dist, "SHA256SUMS"), sums, 0o644); err != nil {
		log.Fatal(err)
	}
}

// release writes one archive, and returns its checksum.
func release(name, system, arch string) (sum []byte, err error) {
	staging, err := os.MkdirTemp("", "claw-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(staging)
	folder := filepath.Join(staging, name)

	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", folder+"/", "./cmd/...")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	if err := errors.Join(copyDocs(folder), writeManifest(folder, system, arch), os.MkdirAll(dist, 0o755)); err != nil {
		return nil, err
	}

	file, err := os.Create(filepath.Join(dist, name+".tgz"))
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	compressed := gzip.NewWriter(io.MultiWriter(file, hash))
	archive := tar.NewWriter(compressed)
	err = errors.Join(archive.AddFS(os.DirFS(staging)), archive.Close(), compressed.Close(), file.Close())
	return hash.Sum(nil), err
}

func copyDocs(folder string) error {
	for _, name := range []string{"LICENSE", "README.md"} {
		content, err := os.ReadFile(name)
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name), content, 0o644)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.CopyFS(filepath.Join(folder, "docs"), os.DirFS("docs"))
}

// writeManifest makes the folder an npm package whose commands are the native program itself.
func writeManifest(folder, system, arch string) error {
	inNode, program := strings.NewReplacer("windows", "win32", "amd64", "x64").Replace, "claw"
	if system == "windows" {
		program += ".exe"
	}
	manifest, err := json.MarshalIndent(map[string]any{
		"name": "@claw/cli", "version": app.Version, "os": []string{inNode(system)}, "cpu": []string{inNode(arch)},
		"bin": map[string]string{"claw": program, "claw-cli": program},
	}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "package.json"), manifest, 0o644)
}
