# opencode, as a real coding agent. Its install script only picks the binary for this processor.
"$tools/bin/opencode" --version >/dev/null 2>&1 || {
	npm install --global --prefix "$tools" --ignore-scripts --no-audit --no-fund opencode-ai@1.19.5
	node "$tools/lib/node_modules/opencode-ai/postinstall.mjs"
}
