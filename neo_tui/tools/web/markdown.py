"""Turn HTML into Markdown. It is a program of its own, so that a slow page can be cut off."""

import sys
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

_NOT_CONTENT = "script, style, noscript, template, svg, nav, iframe, img[src^='data:']"


def to_markdown(html: bytes, url: str, charset: str | None) -> str:
    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for tag in page.select(_NOT_CONTENT):
        tag.extract()
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in page.select(f"{name}[{attribute}]"):
            with suppress(ValueError):
                tag[attribute] = urljoin(url, str(tag[attribute]))
    converter = MarkdownConverter(
        heading_style="atx", bullets="-", escape_underscores=False, escape_asterisks=False
    )
    return str(converter.convert_soup(page.main or page)).strip()


if __name__ == "__main__":
    markdown = to_markdown(sys.stdin.buffer.read(), sys.argv[1], sys.argv[2] or None)
    sys.stdout.buffer.write(markdown.encode(errors="replace"))
