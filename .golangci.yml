version: "2"

linters:
  default: none
  enable:
    - depguard
    - errcheck
    - errorlint
    - gochecksumtype
    - govet
    - ineffassign
    - misspell
    - staticcheck
    - unconvert
    - unused
  settings:
    errcheck:
      # These run on the way out, where an error changes nothing.
      exclude-functions:
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (*github.com/jackc/pgx/v5/pgconn.PgConn).Close
        - (github.com/jackc/pgx/v5.Tx).Rollback
    depguard:
      rules:
        producer:
          files: ["**/producer/**", "**/internal/produce/**"]
          deny:
            - pkg: github.com/summaryctl/summaryctl/consumer
              desc: producer and consumer share only the message format
            - pkg: github.com/summaryctl/summaryctl/internal/consume
              desc: producer and consumer share only the message format
        consumer:
          files: ["**/consumer/**", "**/internal/consume/**"]
          deny:
            - pkg: github.com/summaryctl/summaryctl/producer
              desc: producer and consumer share only the message format
            - pkg: github.com/summaryctl/summaryctl/internal/produce
              desc: producer and consumer share only the message format
        nats:
          files: ["$all", "!$test", "!**/internal/stream/**", "!**/internal/test/testenv/**", "!**/examples/**"]
          deny:
            - pkg: github.com/nats-io
              desc: only internal/stream talks to NATS
        store:
          files: ["**/internal/store/**"]
          deny:
            - pkg: github.com/summaryctl/summaryctl/internal/compile
              desc: the catalog knows nothing of the compiler; internal/builds joins the two
        compiler:
          files: ["**/internal/compile/**", "!**/internal/compile/inspect/**", "!$test"]
          deny:
            - pkg: github.com/jackc/pgx
              desc: of the compiler, only inspect reads the database
            - pkg: github.com/summaryctl/summaryctl/internal/store
              desc: of the compiler, only inspect reads the catalog
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
