"""A written report, read back without a browser."""

import base64
import gzip
import json
from html.parser import HTMLParser


class Page(HTMLParser):
    """`text` is what shows without scripts, `rows` is the list of runs, and `details` are their texts."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.rows, self.details, self._words = [], [], [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._words.append(" " * (tag in ("td", "th", "dd")))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self._words.append(data)
        elif (attributes := self.tags[-1][1]).get("type") == "application/octet-stream":
            values = json.loads(gzip.decompress(base64.b64decode(data)))
            (self.rows if attributes.get("id") == "index" else self.details).extend(values)
