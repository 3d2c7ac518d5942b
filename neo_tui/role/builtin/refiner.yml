description: makes a request buildable
tools: [read_file, grep, glob, changes, bash, skill, memory, fetch]
sandbox: readonly
result: plan
