description: Ask about a reviewed pull request, at the revision that was reviewed
args:
  review: {description: "The review's run, or #NUMBER. If not given, the latest"}
prepare: follow_up
steps:
  answer:
    agent: explorer
    prompt: |
      {{ goal }}

      That is a question about {{ facts.pull }}. Your clone is at the commit that was reviewed, and
      `changes` shows its diff. The pull request's discussion follows, and then the review.

      {{ facts.said }}

      {{ facts.review }}
