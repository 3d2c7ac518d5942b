description: Turn a rough request into tasks that can be built, asking you what is unclear
steps:
  settle:
    repeat: {until: steps.refine.action != escalate, at_most: 3}
    steps:
      refine:
        agent: refiner
        prompt: |
          {{ goal }}

          Your earlier attempt:
          {{ steps.refine.report }}

          The user's answer to its questions:
          {{ steps.ask.answer }}
      ask:
        title: Answer its questions
        when: steps.refine.action == escalate and round != 3
        question: The request can be read in more than one way. What do you mean?
        details: |
          {{ steps.refine.summary }}

          {{ steps.refine.questions }}
result:
  summary: "{{ steps.settle.refine.report }}"
  tasks: "{{ steps.settle.refine.tasks }}"
