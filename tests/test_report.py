import html
import re
from pathlib import Path

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from abtool import results
from abtool.report import cells, markdown

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def result():
    return results.decode((FIXTURES / "result-format-1.json").read_bytes(), "")


def test_the_whole_report(result):
    assert markdown.render(result) == (FIXTURES / "report.md").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "a|b",
        "a\\|b",
        "`x` ``y``",
        "<script>",
        "</details>",
        "@someone #12",
        "**b** [l](u)",
        "```\n# h",
        "end\\",
    ],
)
def test_users_text_stays_text(result, text):
    def page():
        return cmarkgfm.github_flavored_markdown_to_html(
            markdown.render(result), Options.CMARK_OPT_UNSAFE
        )

    def outside_code(page):
        return re.sub(r"<code[^>]*>.*?</code>", "<code/>", page, flags=re.DOTALL)

    plain = page()
    case = result.cases[0]
    case.name = case.b.detail = case.b.output = result.benchmarks[0].name = text
    result.a.name = result.b.subject = result.sub = result.command = result.notes[0] = text
    assert outside_code(page()) == outside_code(plain)
    assert f"<td><code>{' '.join(text.split())}</code></td>" in html.unescape(page())


def test_passwords_in_urls_are_not_published(result):
    result.a.packages = ["torch @ https://me:s3cret@example.org/torch.whl"]
    assert results.publishable(result).a.packages == ["torch @ https://example.org/torch.whl"]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (4.2e-8, "42.0 ns"),
        (0.0009999, "1.00 ms"),
        (0.0123, "12.3 ms"),
        (0.2504, "250 ms"),
        (1234.0, "1234 s"),
    ],
)
def test_durations(seconds, text):
    assert cells.duration(seconds) == text
