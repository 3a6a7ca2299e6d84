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
  exclusions:
    rules:
      # The deprecated wiring of the two packages is written, tested and measured in its own terms.
      - path: ^(interceptor|bench)/
        linters: [staticcheck]
        text: 'SA1019: github.com/kclguard/kclguard/detector\.'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kclguard/kclguard]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
