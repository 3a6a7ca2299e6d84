version: "2"

run:
  build-tags: [integration, aws, alerts]

linters:
  default: standard
  enable:
    - exhaustive
    - gocritic
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
  settings:
    exhaustive:
      default-signifies-exhaustive: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kclguard/kclguard]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
