description: answers a question about the code
tools: [read_file, grep, glob, changes, bash]
sandbox: readonly
