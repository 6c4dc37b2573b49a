#!/usr/bin/env node
// Builds the native programs at the first run, and points npm's link at claw so that no later run starts Node.
// An install script cannot do this: with one, npm fails to install a git URL globally.
"use strict";

const { spawn, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { constants } = require("node:os");
const path = require("node:path");

const root = path.dirname(__dirname);
const native = path.join(__dirname, "native");
const program = path.join(native, process.platform === "win32" ? "claw.exe" : "claw");

function build() {
  console.error("claw: building with Go, this once…");
  const fresh = fs.mkdtempSync(`${native}-`); // so that no other run meets half a program
  try {
    const go = spawnSync("go", ["build", "-buildvcs=false", "-ldflags=-s -w", "-o", fresh, "./cmd/..."], {
      cwd: root,
      env: { ...process.env, CGO_ENABLED: "0" },
      stdio: ["ignore", 2, 2],
    });
    if (go.status !== 0) {
      throw new Error(go.error ? "this package needs Go; a release archive does not" : "the build failed");
    }
    fs.mkdirSync(native, { recursive: true });
    for (const name of fs.readdirSync(fresh).sort().reverse()) { // claw last: it marks the rest as there
      fs.renameSync(path.join(fresh, name), path.join(native, name));
    }
  } finally {
    fs.rmSync(fresh, { recursive: true });
  }
}

/** @param {string} command how this script was started: on Windows by a shim, which stays */
function relink(command) {
  const target = fs.lstatSync(command).isSymbolicLink() ? fs.readlinkSync(command) : "";
  if (path.basename(target) === path.basename(__filename)) {
    // The new link goes the same way as npm's, so that npm still knows it for its own.
    const link = `${command}-${process.pid}`;
    fs.symlinkSync(path.join(path.dirname(target), "native", "claw"), link);
    fs.renameSync(link, command);
  }
}

try {
  if (!fs.existsSync(program) || fs.existsSync(path.join(root, ".git"))) { // a checkout may have changed
    build();
  }
  relink(process.argv[1]);
} catch (error) {
  const { code, message } = /** @type {NodeJS.ErrnoException} */ (error);
  console.error("claw:", code === "EACCES" ? "to finish the installation, run this once as the account that installed it" : message);
  if (code !== "EACCES" || !fs.existsSync(program)) {
    process.exit(1);
  }
}

const claw = spawn(program, process.argv.slice(2), { stdio: "inherit" });
// The terminal sends Ctrl-C to both, and claw takes a second signal for an order to end at once.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => claw.kill("SIGTERM"));
claw.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : (code ?? 1)));
