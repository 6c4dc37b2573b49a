# Network namespaces with NATs, and the official JavaScript SDK as another A2A agent.
debian iproute2 nftables
[ -d "$tools/a2a/node_modules/@a2a-js/sdk" ] ||
	npm install --prefix "$tools/a2a" --ignore-scripts --no-audit --no-fund @a2a-js/sdk@1.3.0 express@5.1.0
export CLAW_TEST_A2A_JS="$tools/a2a/node_modules" PATH="$PATH:/usr/sbin"
