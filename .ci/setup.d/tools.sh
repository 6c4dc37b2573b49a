# The sandbox, and MCP's reference server.
debian bubblewrap git

[ -x "$tools/bin/mcp-server-everything" ] ||
	npm install --global --prefix "$tools" --ignore-scripts --no-audit --no-fund @modelcontextprotocol/server-everything@2026.8.31
