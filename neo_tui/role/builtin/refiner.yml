description: makes a request buildable
tools: [read_file, grep, glob, changes, bash, skill]
sandbox: readonly
result: plan
