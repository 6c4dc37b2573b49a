version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - forbidigo
    - gochecknoinits
    - misspell
    - modernize
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - pattern: ^rapid\.Check$
          msg: proptest.Check has a fixed seed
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
