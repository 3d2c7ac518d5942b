"""The floor under the model's rows: the SDK alone asks so many times, and reads each reply."""

import asyncio
import json
import sys

from neo_tui.providers import sdk_patches

sdk_patches.install_lazy_imports()

import anthropic  # noqa: E402


async def ask(times: int) -> None:
    message = {"role": "user", "content": [{"type": "text", "text": "go"}]}
    body = json.dumps({"model": "m", "max_tokens": 9, "stream": True, "messages": [message]})
    options = {"cast_to": object, "stream": True, "stream_cls": anthropic.AsyncStream[object]}
    async with anthropic.AsyncAnthropic(open_telemetry=False) as client:
        for _ in range(times):
            async for _ in await client.post("/v1/messages", content=body.encode(), **options):
                pass


asyncio.run(ask(int(sys.argv[1])))
