description: designs and splits work
tools: [read_file, grep, glob, changes, bash, skill, memory, fetch]
sandbox: readonly
result: plan
