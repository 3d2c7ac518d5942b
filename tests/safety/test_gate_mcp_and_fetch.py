"""How the gate judges MCP tools and web pages. Nothing here opens a connection."""

import pytest

from neo_tui.config.paths import Project
from neo_tui.config.settings import Permissions, SandboxSettings
from neo_tui.safety.actions import Access, Allow, Ask, Deny, FetchAction, Grant, McpAction
from neo_tui.safety.gate import Gate
from neo_tui.safety.needs import Needs
from neo_tui.tools.web.download import classify_address


@pytest.mark.parametrize(
    ("rules", "grant", "verdict"),
    [
        ({}, Grant(), Ask),
        ({"allow": ["mcp:shop/drop_table"]}, Grant(), Allow),
        ({"allow": ["mcp:shop"]}, Grant(), Allow),
        ({"allow": ["mcp:shop/drop", "mcp:sho"]}, Grant(), Ask),
        ({"allow": ["mcp:shop"], "ask": ["mcp:shop/drop_*"]}, Grant(), Ask),
        ({"allow": ["mcp:shop"], "deny": ["mcp:*/drop_*"]}, Grant(yolo=True), Deny),
        ({"deny": ["mcp_call"]}, Grant(yolo=True), Deny),
        ({"allow": ["mcp:shop"]}, Grant(Access.ASK), Ask),
        ({"allow": ["mcp:shop"]}, Grant(Access.READ, yolo=True), Deny),
    ],
)
def test_an_mcp_tool_is_judged_by_rules_and_by_the_grant(home, rules, grant, verdict):
    gate = Gate(Project.at(home), Permissions(**rules))
    assert isinstance(gate.judge("mcp_call", McpAction("shop/drop_table", "{}"), grant), verdict)


def test_a_host_rule_serves_fetch_but_does_not_open_a_private_network(home):
    gate = Gate(Project.at(home), Permissions(), SandboxSettings(hosts=("*.shop.test",)))

    def judge(host, private=None):
        return gate.judge(
            "fetch", FetchAction("", Needs(hosts=frozenset([host])), private), Grant()
        )

    assert judge("wiki.shop.test") == Allow()
    assert judge("other.test").rules == ("host:other.test",)
    gate.allow(["fetch"])
    assert judge("other.test") == Allow()
    assert judge("wiki.shop.test", "wiki.shop.test").rules == ("private:wiki.shop.test",)
    gate.allow(["private:wiki.shop.test"])
    assert judge("wiki.shop.test", "wiki.shop.test") == Allow()


@pytest.mark.parametrize(
    ("zone", "addresses"),
    [
        ("public", "93.184.215.14 2606:4700::1 ::ffff:93.184.215.14 64:ff9b::5db8:d70e"),
        ("loopback", "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1"),
        ("private", "10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1"),
        ("private", "fe80::1%eth0 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"),
    ],
)
def test_an_address_is_placed_in_its_zone(zone, addresses):
    assert set(map(classify_address, addresses.split())) == {zone}
