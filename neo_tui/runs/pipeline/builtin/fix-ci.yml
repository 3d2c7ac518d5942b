description: Fix the failing CI of a pull request or this branch, as a diff for you to review
prepare: ci
steps:
  dossier:
    title: Gather the failures
    action: ci
  fix:
    agent: fixer
    prompt: |
      {{ goal }}

      Your clone is at the commit that failed. Find the failing step's command in the workflow, and
      make it fail here before you change anything. If the cause is outside the repository, or the
      failure is flaky, change nothing and say so.

      {{ steps.dossier.quoted }}
