FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/...

FROM debian:stable-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home claw \
    && install -d -o claw -m 700 /home/claw/.claw /files
COPY --from=build /out/ /usr/local/bin/
USER claw
EXPOSE 7878
HEALTHCHECK CMD ["curl", "-fsS", "http://127.0.0.1:7878/health/ready"]
ENTRYPOINT ["tini", "--", "claw"]
CMD ["serve"]
