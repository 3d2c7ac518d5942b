"""Tell the model why its text is not in a file, so that its next try succeeds."""

import re

QUOTED_CHARACTERS = 200


def explain_mismatch(text: str, wanted: str) -> str:
    if "\ufffd" in wanted:
        return "Each \ufffd stands for a byte that is not UTF-8. Match the text on one side of it."
    if "\n" in wanted and "\r" in text and "\n" not in text:
        return "The file's lines end in a lone CR. Match one line at a time, or write \\r."
    loose_text, loose_wanted = _squeezed(text), _squeezed(wanted)
    start = loose_text.find(loose_wanted.strip("\n")) if wanted.strip() else -1
    if start < 0:
        if re.match(r"\d+\t", wanted):
            return "Leave out the line numbers that read_file adds."
        return "Read the file and copy the text exactly."
    first = loose_text.count("\n", 0, start)
    blank_lines = len(loose_wanted) - len(loose_wanted.lstrip("\n"))
    sent = wanted.split("\n")[blank_lines:]
    for index, (theirs, ours) in enumerate(zip(text.split("\n")[first:], sent, strict=False)):
        # The wanted text may begin and end in the middle of a line.
        opening, closing = "\n" * (index + blank_lines > 0), "\n" * (index < len(sent) - 1)
        if f"{opening}{ours}{closing}" not in f"\n{theirs}\n":
            return (
                f"Line {first + index + 1} differs in {_difference(theirs, ours)}: the file has "
                f"{theirs[:QUOTED_CHARACTERS]!r}, and you sent {ours[:QUOTED_CHARACTERS]!r}."
            )
    return f"The text at line {first + 1} differs only in the whitespace or line ends around it."


def _squeezed(text: str) -> str:
    return re.sub(r"[^\S\n]+", "", text)


def _difference(theirs: str, ours: str) -> str:
    if ("\t" in theirs) != ("\t" in ours):
        return "tabs against spaces"
    if theirs.rstrip() == ours.rstrip():
        return "trailing whitespace"
    return "indentation" if theirs.lstrip() == ours.lstrip() else "whitespace"
