"""`neo webhooks` and its verbs."""

import secrets
import sys
import time

import click

from neo_tui.cli.output import json_option, note, pass_to_verb, say, say_json, say_table
from neo_tui.cli.root import database
from neo_tui.config.errors import NeoError
from neo_tui.config.wording import duration
from neo_tui.store.database import Database
from neo_tui.supervisor.door.address import door_url, token_file
from neo_tui.supervisor.records import any_running, how_to_start
from neo_tui.supervisor.webhooks import records
from neo_tui.supervisor.webhooks.records import Target, Webhook

OPENING_SECONDS = 10  # for a supervisor that has only just been started


def _as_json(db: Database, webhook: Webhook) -> dict[str, object]:
    plain = ("id", "host", "events", "delivered", "failures", "error")
    more = {"waiting": records.backlog(db, webhook), "file": str(webhook.file)}
    return {name: getattr(webhook, name) for name in plain} | more


def _events_of(webhook: Webhook) -> str:
    return (
        "the usual events" if webhook.events == records.USUAL_EVENTS else ",".join(webhook.events)
    )


def _state_of(db: Database, webhook: Webhook) -> str:
    waiting, wait = records.backlog(db, webhook), webhook.retry_at - time.time()
    parts = [f"{webhook.delivered:,} sent", f"{waiting:,} waiting" * bool(waiting)]
    parts += [f"next try in {duration(wait)}" * (wait > 0), webhook.error or ""]
    return " · ".join(filter(None, parts))


def _say_if_unserved() -> None:
    if not any_running(database()):
        note(f"No supervisor is running, so events wait. {how_to_start()}")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def webhooks(context: click.Context, output: str) -> None:
    """Post signed events to other programs. With no verb, list them. An ID may be a prefix."""
    if not pass_to_verb(context, output=output):
        context.invoke(list_, output=output)


@webhooks.command("list")
@json_option
def list_(output: str) -> None:
    """List the webhooks, and how their deliveries are going."""
    found = records.list_webhooks(db := database())
    if output == "json":
        return say_json([_as_json(db, each) for each in found])
    rows = ((each.id, each.host, _events_of(each), _state_of(db, each)) for each in found)
    say_table(rows, "No webhooks yet. `neo webhooks add URL` adds one.")
    if found:
        _say_if_unserved()


@webhooks.command()
@click.argument("url")
@click.option(
    "--events",
    multiple=True,
    metavar="TYPE,…",
    help=f"Types of `neo logs`, or `all`. Usually: {', '.join(records.USUAL_EVENTS)}.",
)
@click.option("--secret-stdin", is_flag=True, help="Read the signing secret, and make none.")
@json_option
def add(url: str, events: tuple[str, ...], secret_stdin: bool, output: str) -> None:
    """Post events to URL from now on. It prints the secret that signs them."""
    secret = _given_secret() if secret_stdin else secrets.token_hex(32)
    types = [word for each in events for word in each.lower().replace(",", " ").split()]
    webhook = records.add_webhook(db := database(), Target(url.strip(), secret), types)
    if output == "json":
        say_json(_as_json(db, webhook) | {"secret": None if secret_stdin else secret})
    else:
        say(f"Added webhook {webhook.id} to {webhook.host}, for {', '.join(webhook.events)}.")
        if not secret_stdin:
            say(f"Its signing secret: {secret}")
    _say_if_unserved()


def _given_secret() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Secret", hide_input=True, err=True)).strip()
    return sys.stdin.buffer.read(2 * records.MAX_CHARACTERS).decode("utf-8-sig", "replace").strip()


@webhooks.command()
@click.argument("id")
@json_option
def remove(id: str, output: str) -> None:
    """Remove a webhook, with its address and its secret."""
    webhook = records.find_webhook(db := database(), id)
    records.remove_webhook(db, webhook)
    if output == "json":
        return say_json(_as_json(db, webhook))
    say(f"Removed webhook {webhook.id} to {webhook.host}.")


@webhooks.command()
@click.argument("id", required=False)
@json_option
def test(id: str | None, output: str) -> int:
    """Post a signed test event now, to one webhook or to each. It needs no supervisor."""
    import asyncio

    from neo_tui.supervisor.webhooks.delivery import try_out

    db = database()
    if not (chosen := records.list_webhooks(db) if id is None else [records.find_webhook(db, id)]):
        raise NeoError("There is no webhook to test. `neo webhooks add URL` adds one.")
    tried = [(each, asyncio.run(try_out(db, each))) for each in chosen]
    if output == "json":
        say_json([{"id": w.id, "host": w.host, "ok": not e, "error": e} for w, e in tried])
    else:
        say_table((("✗" if e else "✓", w.id, w.host, e or "Delivered.") for w, e in tried), "")
    return int(any(error for _, error in tried))


@webhooks.command()
@json_option
def door(output: str) -> None:
    """Say where other programs can hand work to neo, and which file holds the token."""
    from neo_tui.config.layers import user_settings

    if not user_settings().door.enabled:
        raise NeoError("The door is closed, since `door.enabled` is false.")
    if not any_running(database()):
        raise NeoError(f"The door is closed, since no supervisor is running. {how_to_start()}")
    deadline = time.monotonic() + OPENING_SECONDS
    while (url := door_url()) is None:
        if time.monotonic() > deadline:
            raise NeoError("The door is closed. `neo supervisor activity` says why.")
        time.sleep(0.05)
    if output == "json":
        return say_json({"url": url, "token_file": str(token_file())})
    say(f"{url}\n{token_file()}")
