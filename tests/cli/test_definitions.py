import json


def test_agents_are_listed_and_a_bad_one_is_named_on_stderr(neo, repo):
    repo.commit("Add", {".neo/agents/docs.yml": "extends: fixer", ".neo/agents/bad.yml": "x: 1"})
    done = neo("agents", "--json")
    sources = {agent["name"]: agent["source"] for agent in json.loads(done.stdout)}
    assert (done.returncode, sources["docs"], sources["scout"]) == (0, "repository", "bundled")
    assert "bad.yml:1: unknown key `x`" in done.stderr
    assert "docs       repository  writes     mends given faults" in neo("agents").stdout
