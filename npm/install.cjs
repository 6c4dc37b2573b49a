// Builds the native programs, and puts claw in the place of its Node launcher.
"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");

const root = path.dirname(__dirname);
const native = path.join(__dirname, "native");
const program = path.join(native, process.platform === "win32" ? "claw.exe" : "claw");

// In a checkout the launcher is a tracked file, and npm may be there only for the linters.
const checkout = fs.existsSync(path.join(root, ".git"));

/** Returns the native claw, having built it if need be. */
function install() {
  if (checkout || !fs.existsSync(program)) {
    build();
  }
  // npm's shims for Windows can only start the launcher with Node.
  if (!checkout && process.platform !== "win32") {
    const link = path.join(__dirname, "bin", `claw-${process.pid}`);
    fs.symlinkSync(path.join("..", "native", "claw"), link);
    fs.renameSync(link, path.join(__dirname, "bin", "claw"));
  }
  return program;
}

function build() {
  const go = spawnSync("go", ["build", "-buildvcs=false", "-ldflags=-s -w", "-o", native + path.sep, "./cmd/..."], {
    cwd: root,
    env: { ...process.env, CGO_ENABLED: "0" },
    stdio: ["ignore", 2, 2],
  });
  if (go.error) {
    console.error(`claw: this package is built with Go, which did not start (${go.error.message}).`);
    console.error("Install Go, or install the release archive for this system, which needs none.");
  }
  if (go.status !== 0) {
    process.exit(1);
  }
}

module.exports = { install };

if (require.main === module && !checkout) {
  install();
}
