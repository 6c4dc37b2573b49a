# Three gateways on one PostgreSQL, behind Caddy. See docs/deployment.md.
services:
  gateway:
    build: ..
    restart: unless-stopped
    stop_grace_period: 40s
    deploy:
      replicas: 3
    environment:
      CLAW_DATABASE: postgres://claw:${POSTGRES_PASSWORD:?}@postgres/claw
      CLAW_METRICS_TOKEN: ${CLAW_METRICS_TOKEN:?}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      TZ: ${TZ:-UTC}
    volumes:
      - ./config.toml:/home/claw/.claw/config.toml:ro
      - files:/files
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: claw
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, claw]
      interval: 2s
      retries: 30

  balancer:
    image: caddy:2
    restart: unless-stopped
    ports:
      - 127.0.0.1:7878:80
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro

volumes:
  database:
  files:
