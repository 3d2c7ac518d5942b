import asyncio

from harness.driver import until
from neo_tui.chat.events import ChatStatus, InputReturned


async def test_a_message_that_comes_just_as_a_queued_job_ends_is_sent(model, open_chat):
    model.script("Heard")
    chat = (driver := open_chat()).chat

    async def job():
        asyncio.get_running_loop().call_soon(chat.post, chat.router.route("hello"))

    chat.queue.start(job)
    await until(lambda: model.requests or driver.events_of(InputReturned))
    await chat.idle()
    assert (model.sent, driver.events_of(InputReturned)) == (["hello"], [])


async def test_a_queued_job_does_not_show_what_the_last_turn_was_doing(model, open_chat):
    model.script("Heard")
    driver = open_chat()
    await driver.say("hello")
    driver.chat.queue.start(lambda: asyncio.sleep(0))
    driver.chat.publish_status()
    assert driver.events_of(ChatStatus)[-1].activity == ""
