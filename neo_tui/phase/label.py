"""How a phase is named on the status line and in a receipt."""


def label_of(name: str) -> str:
    return " ".join(name.replace("-", " ").replace("_", " ").split()).capitalize() or name
