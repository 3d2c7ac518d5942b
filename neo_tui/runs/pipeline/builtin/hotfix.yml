description: Fix one fault with the smallest change, and have that reviewed
steps:
  fix:
    agent: fixer
  review:
    agent: reviewer
    since_base: true
    prompt: |
      Review the work since commit {{ base }}, which you give to `changes` as its base. It is an urgent fix, so judge whether it removes the cause and breaks nothing else. The fault:
      {{ goal }}
  mend:
    title: Fix what the review found
    when: steps.review.verdict == changes_requested
    agent: fixer
    prompt: |
      Fix what this review found:
      {{ steps.review.report }}

      It is of a fix for this fault:
      {{ goal }}
result:
  summary: |
    {{ steps.fix.summary }}

    The review: {{ steps.review.report }}

    Fixed after it, and not reviewed: {{ steps.mend.summary }}
