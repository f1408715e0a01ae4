from html.parser import HTMLParser

from hypothesis import given, settings
from hypothesis import strategies as st

from flead_common.page.items import as_html

HARMLESS = {"p", "em", "strong", "s", "code", "pre", "ul", "ol", "li", "blockquote", "hr", "br"}
HARMLESS |= {"h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"}
PIECES = [
    *("<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<style>*{}</style>", "<!--", '"', "&lt;b&gt;"),
    *("[a](javascript:alert(1))", "[a](http://site.example)", "![a](http://site.example/a.png)", "[![a](b)](c)"),
    *("<http://site.example>", "[a][r]\n\n[r]: http://site.example", '```" onclick="x\n', "| a |\n|:-:|\n| b |"),
    *("\n", "\n\n", "# ", "- ", "7. ", "> ", "*", "`", "[", "](", ")"),
]


class Checker(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in HARMLESS
        assert {name for name, _ in attributes} <= {"dir", "class", "start"}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_no_markdown_gives_an_element_that_runs_or_fetches(markdown):
    Checker().feed(as_html(markdown))


def test_a_link_and_an_image_stay_readable():
    assert as_html("# Rules\n\nSee [the code](https://site.example/c) and ![a cat](cat.png) **now**.") == (
        '<h2 dir="auto">Rules</h2>\n'
        '<p dir="auto">See the code (https://site.example/c) and [a cat] <strong>now</strong>.</p>\n'
    )
