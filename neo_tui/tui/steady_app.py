"""An app that outlives a fault in one of its parts. Textual would end it, and every turn too."""

from traceback import walk_tb

from textual.app import App
from textual.message import Message
from textual.message_pump import MessagePump
from textual.worker import WorkerFailed

from neo_tui.chat.faults import message_of
from neo_tui.config.printable import printable

_dispatch = MessagePump._dispatch_message


async def _dispatch_and_go_on(self: MessagePump, message: Message) -> None:
    """A widget whose handler raises would otherwise never hear another message."""
    try:
        await _dispatch(self, message)
    except Exception as error:
        self.app._handle_exception(error)


MessagePump._dispatch_message = _dispatch_and_go_on  # type: ignore[method-assign]


class SteadyApp(App[None], inherit_bindings=False):
    survived: Exception | None = None  # the latest error of a handler or a timer

    def _handle_exception(self, error: Exception) -> None:
        if isinstance(error, WorkerFailed):
            self._tell(error.error)
        elif self._dom_ready and not self._exit and not _stops_painting(error):
            self.survived = error
            self._tell(error)
        else:
            super()._handle_exception(error)

    def _tell(self, error: BaseException) -> None:
        """A timer or a held key can raise the same error many times a second."""
        text = printable(message_of(error))
        if all(shown.message != text for shown in self._notifications):
            self.notify(text, markup=False)


def _stops_painting(error: Exception) -> bool:
    """No message could be seen then, and the screen would only seem to hang."""
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
    return "textual._compositor" in modules
