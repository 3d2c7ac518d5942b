"""Presets for the MCP servers that vendors host. Those with no header need `neo mcp login`."""

from neo_tui.config.settings import McpServer

PRESETS = {
    "github": McpServer(
        url="https://api.githubcopilot.com/mcp/",
        headers={"Authorization": "Bearer ${GITHUB_TOKEN}"},
    ),
    "linear": McpServer(url="https://mcp.linear.app/mcp"),
    "notion": McpServer(url="https://mcp.notion.com/mcp"),
    "jira": McpServer(url="https://mcp.atlassian.com/v2/mcp"),
    # Slack lets no client register itself, so it takes the user token of a Slack app.
    "slack": McpServer(
        url="https://mcp.slack.com/mcp", headers={"Authorization": "Bearer ${SLACK_USER_TOKEN}"}
    ),
}
