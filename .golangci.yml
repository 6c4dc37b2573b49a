version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gochecknoinits
    - misspell
    - modernize
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [mosquitto]
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
