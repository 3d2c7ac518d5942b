"""Turn HTML into Markdown. It is a program of its own, so that a slow page can be cut off."""

import sys
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

_NOT_CONTENT = ("script", "style", "noscript", "template", "svg", "nav", "iframe")
_LINKS = {"a": "href", "img": "src"}


def to_markdown(html: bytes, url: str, charset: str | None) -> str:
    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for tag in page.find_all(True):
        link = str(tag.get(_LINKS[tag.name], "")) if tag.name in _LINKS else ""
        if tag.name in _NOT_CONTENT or link.startswith("data:"):
            tag.extract()
        elif link:
            with suppress(ValueError):
                tag[_LINKS[tag.name]] = urljoin(url, link)
    converter = MarkdownConverter(
        heading_style="atx", bullets="-", escape_underscores=False, escape_asterisks=False
    )
    return str(converter.convert_soup(page.main or page)).strip()


if __name__ == "__main__":
    markdown = to_markdown(sys.stdin.buffer.read(), sys.argv[1], sys.argv[2] or None)
    sys.stdout.buffer.write(markdown.encode(errors="replace"))
