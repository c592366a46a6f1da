"""`adsil report`, as a real browser reads it."""

import re
import subprocess
import textwrap
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from support.commands import run_command
from support.programs import require_program

MODEL = """\
    import math

    def f(x, gains, steps):
        label = "</pre><script>document.title = 'ran'</script> & <img src='x'>"
        for k in range(steps):
            x = x * (1 - 20 / steps)
        y = 3.0 * x + gains['<b>"a"']
        return y + math.sqrt(gains["idle"])
"""


class Page(HTMLParser):
    """The tags of a document, and its text by the nearest id above."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self._id = set(), {}, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._id = dict(attrs).get("id", self._id)

    def handle_data(self, data):
        self.text[self._id] = self.text.get(self._id, "") + data


def write_report(folder, *words):
    output = folder / "report.html"
    assert run_command("adsil", "report", *words, "-o", output) == (0, "", "")
    return output


def test_the_page_in_a_browser(tmp_path):
    browser = require_program("chromium", "chromium-browser", "google-chrome")
    (tmp_path / "model.py").write_text(textwrap.dedent(MODEL))
    gains, steps = '{"<b>\\"a\\"": 2.0, "idle": 0.0}', 10**6
    file = write_report(tmp_path, tmp_path / "model.py", 1.0, gains, steps)
    assert file.stat().st_size < 20_000
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}/profile",
        *offline,
    ]
    shown = subprocess.run(
        [*command, "--dump-dom", file.as_uri()], capture_output=True, text=True, timeout=120
    )
    page, decay = Page(shown.stdout), (1 - 20 / steps) ** steps

    assert page.tags.isdisjoint({"script", "img", "link"}) and "svg" in page.tags
    assert "<script>document.title = 'ran'</script>" in page.text["f0-4"]
    assert f"x = 1 ∂ {3 * decay:.6g}" in page.text["f0-3"]
    assert f"x = {decay:.6g} ∂ 3 last of 1,000,000" in page.text["f0-6"]
    assert "model.py:8:16: error: sqrt has an infinite slope at 0" in page.text["fault"]
    assert "gains['<b>\"a\"']" in page.text["inputs"]
    assert "x vanishes going back, from 3e+00 to 7e-09" in page.text["inputs"]


def test_a_sil_loop_is_plotted_by_iteration(tmp_path):
    (tmp_path / "power.sil").write_text(
        """func @f(%x: f64, %n: i64) -> f64 {
        entry:
          br head(0, %x)
        head(%i: i64, %y: f64):
          %more = cmp lt %i, %n
          cond_br %more, body, done
        body:
          %z = mul %y, 10.0
          debug_value %z, "z"
          %j = add %i, 1
          br head(%j, %z)
        done:
          return %y
        }"""
    )
    html = write_report(tmp_path, tmp_path / "power.sil", 1.0, 11).read_text()
    assert "explodes going back</b>, from 1e+00 to 1e+10" in html
    heights = [float(y) for y in re.search(r'curve c0" d="M(.*?)h0', html)[1].split()[1::2]]
    steps = [b - a for a, b in pairwise(heights)]
    assert len(heights) == 11 and steps == pytest.approx([steps[0]] * 10, abs=0.2)


def test_a_failure_leaves_the_old_page(tmp_path):
    (tmp_path / "model.py").write_text("def f(x):\n    return 1 / (x - x)\n")
    (tmp_path / "page.html").write_text("old")
    status, _, err = run_command(
        "adsil", "report", tmp_path / "model.py", 1.0, "-o", tmp_path / "page.html"
    )
    assert (status, (tmp_path / "page.html").read_text()) == (1, "old")
    assert "model.py:2:12: error: " in err
