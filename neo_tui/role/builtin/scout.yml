description: surveys code for faults
tools: [read_file, grep, glob, changes, bash, findings, memory]
sandbox: readonly
result: findings
maxFindings: 20
decideOn: critical
