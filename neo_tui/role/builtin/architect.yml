description: designs and splits work
tools: [read_file, grep, glob, changes, bash, skill]
sandbox: readonly
result: plan
