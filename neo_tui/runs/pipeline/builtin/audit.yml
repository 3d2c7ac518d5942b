description: Have quality, security, performance and test coverage reviewed side by side
goal: The whole repository
steps:
  quality:
    agent: reviewer
    needs: []
    prompt: &scope |
      Audit this: {{ goal }}

      Unless that names a change, what `changes` shows is only a start: read the code itself, count old faults too, and give `findings` its `no_diff`.
    criteria:
      - "Judged for quality alone: wrong results, unhandled failures, repeated logic and needless complexity"
  security:
    agent: reviewer
    needs: []
    prompt: *scope
    criteria:
      - "Judged for security alone: each path from outside input to a query, a command, a file or a page; access checks; secrets; dependencies"
  performance:
    agent: reviewer
    needs: []
    prompt: *scope
    criteria:
      - "Judged for performance alone: work and memory that grow with the input, repeated queries, and blocking on hot paths"
  coverage:
    title: Test coverage
    agent: reviewer
    needs: []
    prompt: *scope
    criteria:
      - "Judged for tests alone: risky behaviour that none pins down, and tests that cannot fail"
result:
  summary: |
    **Quality.** {{ steps.quality.summary }}

    **Security.** {{ steps.security.summary }}

    **Performance.** {{ steps.performance.summary }}

    **Test coverage.** {{ steps.coverage.summary }}
  findings:
    - "{{ steps.quality.findings }}"
    - "{{ steps.security.findings }}"
    - "{{ steps.performance.findings }}"
    - "{{ steps.coverage.findings }}"
