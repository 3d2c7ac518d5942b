"""An app that survives a widget's error, on which Textual would exit and end every turn."""

from traceback import walk_tb

from textual.app import App
from textual.message import Message
from textual.message_pump import MessagePump
from textual.worker import WorkerFailed

from neo_tui.config.format import printable
from neo_tui.session.errors import format_error

_original_dispatch = MessagePump._dispatch_message


async def _dispatch_catching_errors(self: MessagePump, message: Message) -> None:
    """Dispatch a message and report any error, which would otherwise stop the widget."""
    try:
        await _original_dispatch(self, message)
    except Exception as error:
        self.app._handle_exception(error)


MessagePump._dispatch_message = _dispatch_catching_errors  # type: ignore[method-assign]


class ResilientApp(App[None], inherit_bindings=False):
    last_error: Exception | None = None  # the latest error of a handler or a timer

    def _handle_exception(self, error: Exception) -> None:
        if isinstance(error, WorkerFailed):
            self._notify_error(error.error)
        elif self._dom_ready and not self._exit and not _is_compositor_error(error):
            self.last_error = error
            self._notify_error(error)
        else:
            super()._handle_exception(error)

    def _notify_error(self, error: BaseException) -> None:
        """Show an error unless it is shown already. A timer or a held key can repeat it quickly."""
        text = printable(format_error(error))
        if all(shown.message != text for shown in self._notifications):
            self.notify(text, markup=False)


def _is_compositor_error(error: Exception) -> bool:
    """Return whether painting failed. No message could be shown then, so neo must exit."""
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
    return "textual._compositor" in modules
