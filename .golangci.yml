version: "2"

run:
  tests: true
  build-tags: [clients, soak, pgxsuite]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    staticcheck:
      dot-import-whitelist: [pgsluice/e2e/harness] # its steps are the vocabulary of the test scripts
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way:
    # cmd -> proxy -> internal/{bulk,upsert} -> internal/engine -> rewrite, fkcache, partcache
    #     -> other internal packages
    depguard:
      rules:
        product:
          files: ["!$test", "!**/e2e/**"]
          deny:
            - { pkg: github.com/pganalyze/pg_query_go, desc: it needs cgo and is only the lexer's oracle in tests }
            - { pkg: pgsluice/e2e, desc: test code stays out of the binary }
            - { pkg: pgsluice/internal/pgtest/testdb, desc: test code stays out of the binary }
            - { pkg: pgsluice/cmd, desc: nothing imports the commands }
        below-proxy:
          files: ["!$test", "**/internal/**", "**/rewrite/**", "**/fkcache/**", "**/partcache/**",
                  "!**/internal/demo/**", "!**/internal/run/**"]
          deny:
            - { pkg: pgsluice/proxy, desc: only commands import proxy }
        below-executors:
          files: ["!$test", "**/internal/**", "**/rewrite/**", "**/fkcache/**", "**/partcache/**",
                  "!**/internal/bulk/**", "!**/internal/upsert/**",
                  "!**/internal/demo/**", "!**/internal/doctor/**", "!**/internal/verify/**"]
          deny:
            - { pkg: pgsluice/internal/bulk, desc: only proxy and the commands import the executors }
            - { pkg: pgsluice/internal/upsert, desc: only proxy and the commands import the executors }
        below-engine:
          files: ["!$test", "**/internal/**", "**/rewrite/**", "**/fkcache/**", "**/partcache/**",
                  "!**/internal/bulk/**", "!**/internal/engine/**",
                  "!**/internal/demo/**", "!**/internal/doctor/**", "!**/internal/verify/**"]
          deny:
            - { pkg: pgsluice/internal/engine, desc: the engine is driven by internal/bulk }
        below-plan:
          files: ["!$test", "**/rewrite/*/**"]
          deny:
            - { pkg: pgsluice/rewrite$, desc: the Plan is built from the packages under it }
        # An allowlist of packages that obey it too, so nothing reaches the relay indirectly.
        relay:
          files: ["!$test", "**/internal/link/**", "**/internal/observe/**", "**/internal/wire/**"]
          list-mode: strict
          allow: [$gostd, golang.org/x/sys/unix, pgsluice/internal/observe, pgsluice/internal/wire]
        # demo, doctor and verify are the bodies of commands, and rank with cmd.
        below-planners:
          files: ["!$test", "**/internal/**", "!**/internal/bulk/**", "!**/internal/upsert/**", "!**/internal/engine/**",
                  "!**/internal/verdict/**", "!**/internal/worth/**", "!**/internal/demo/**", "!**/internal/doctor/**", "!**/internal/verify/**"]
          deny:
            - { pkg: pgsluice/rewrite, desc: the lowest layer imports no planner }
            - { pkg: pgsluice/fkcache, desc: the lowest layer imports no cache }
            - { pkg: pgsluice/partcache, desc: the lowest layer imports no cache }

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
