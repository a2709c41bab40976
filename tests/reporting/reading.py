"""Reads a written report as its reader would: its words, its calendar and its figures."""

import html
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path


def ago(days):
    return datetime.now(UTC).date() - timedelta(days=days)


def attention(space, source=None):
    return [(item["code"], item["source"], item["count"]) for item in space.status(source)["attention"]]


class Page:
    def __init__(self, space, *arguments, **options):
        self.html = Path(space.report(*arguments, **options)["file"]).read_text()
        body = re.sub(r"(?s)<(style|svg).*?</\1>", "", self.html)
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())

    @property
    def days(self):
        """Each day's status, by how long ago it was."""
        cells = re.findall(r'<i class="(\w+)" title="(\d+ \w+ \d+):', self.html)
        return {(ago(0) - datetime.strptime(day, "%d %b %Y").date()).days: status for status, day in cells}

    @property
    def outcomes(self):
        """The totals under the first chart of outcomes."""
        legend = re.search(r"Rows by outcome(.*?)Each bar", self.text)[1]
        return {name: int(count) for name, count in re.findall(r"([A-Z][a-z ]+) (\d+)", legend)}

    @property
    def steps(self):
        table = re.search(r'(?s)<table class="steps">(.*?)</table>', self.html)[1]
        return {name: int(count) for name, count in re.findall(r'"row">(.*)\s*<td class="number">(\d+)', table)}

    def heights(self, layer):
        """The heights of one layer's columns in the first chart that has it."""
        group = re.search(rf'<g class="{layer}">(.*?)</g>', self.html)[1]
        return [float(height) for height in re.findall(r'height="([\d.]+)"', group)]
