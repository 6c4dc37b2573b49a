# The linter, an outside stand-in for the model APIs, and a PostgreSQL on loopback for this run.
golangci-lint version 2>/dev/null | grep -q ' 2\.15\.0 ' ||
	GOBIN="$tools/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

[ -x "$tools/bin/llmock" ] || npm install --global --prefix "$tools" --no-audit --no-fund @copilotkit/aimock@1.44.0

debian postgresql e2fsprogs mount
PATH="$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)"
postgres_dir=$(mktemp -d)
postgres_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
chown postgres "$postgres_dir"
as_postgres() { (cd / && runuser -u postgres -- "$(command -v "$1")" "${@:2}" >/dev/null); }
as_postgres initdb -D "$postgres_dir/data" --auth trust --encoding UTF8 --locale C.UTF-8 --no-sync
as_postgres pg_ctl -D "$postgres_dir/data" -l "$postgres_dir/log" start \
	-o "-p $postgres_port -k $postgres_dir -c listen_addresses=127.0.0.1 -c max_connections=400 -c fsync=off"
trap 'as_postgres pg_ctl -D "$postgres_dir/data" -m immediate stop; rm -rf "$postgres_dir"' EXIT
export CLAW_TEST_POSTGRES="postgres://postgres@127.0.0.1:$postgres_port/postgres"
