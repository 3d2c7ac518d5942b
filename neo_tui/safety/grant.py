"""The access that a turn has. Code can only narrow a grant; only the user can widen one."""

from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace


class Access(IntEnum):
    READ = 0  # a read-only agent: a write is refused
    ASK = 1  # a read-only phase or chat: a write asks
    WRITE = 2


class Grant(Struct, frozen=True):
    access: Access = Access.WRITE
    yolo: bool = False  # no questions; deny rules and read-only agents still hold

    def narrowed(self, access: Access) -> "Grant":
        return replace(self, access=min(self.access, access))
