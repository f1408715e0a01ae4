"""A study's own consent form in a browser at a phone's width, from a link and under `flead join`."""

import pytest

from flead_client.context import Options
from flead_client.events import Connected
from flead_client.page.serve import open_page
from flead_client.state import StateFolder
from flead_common.study.kit import Kit, version_of
from flead_server.storage.consent_form import consent_history, write_consent_form
from tests.support.links import Refusal, Sender
from tests.support.page import PHONE, Requests, chromium, press, sees, tab, text_of
from tests.support.processes import wait_until
from tests.support.served import texts

FORM = """# Tone in *online* reviews

**Content warning:** some texts are rude. <script>alert(1)</script> ![logo](https://example.org/logo.png)

## Contact

Write to [the board](https://example.org/a/very/long/address/that/no/phone/could/show/on/one/line/of/text).

| Ethics number | Approved |
|---|---|
| 41 | 2027 |
"""


def agrees_twice(page, folder, name):
    sees(page, "#consent-view", "Content warning: some texts are rude. <script>alert(1)</script> [logo]")
    assert page.title() == "Tone in online reviews · FLEAD" and text_of(page, "h1").strip() == "Tone in online reviews"
    assert text_of(page, "#consent-view h2").startswith("Contact How FLEAD handles your labels What you do")
    assert page.evaluate("!document.querySelector('.own-form :is(a, img)') && document.body.scrollWidth <= innerWidth")
    page.click("#agree")
    sees(page, "#position", "Item 1 of")
    press(page, "1")
    write_consent_form(folder, FORM.replace("41", "42"))
    if name == "link":
        page.reload()
    sees(page, "#consent-view", "The consent form has changed")
    sees(page, "#consent-view td", "42")
    page.click("#agree")
    sees(page, "#counts", "1 of 6 done")
    wait_until(lambda: [each.agreed for each in consent_history(folder)] == [[name], [name]])


@pytest.fixture
def served(links):
    served = links(texts(6), open_sample=0, overlap=3)
    write_consent_form(served.study.folder, FORM)
    return served


@pytest.mark.slow
def test_a_link_shows_the_form_inert_and_asks_again_with_its_labels_kept(served):
    link = served.operator.invite_by_link("link")
    wait_until(lambda: Sender(link).state()["holders"])
    with chromium() as browser, tab(browser, link, viewport=PHONE) as page:
        agrees_twice(page, served.study.folder, "link")


@pytest.mark.slow
def test_a_kit_shows_the_form_and_fetches_the_next(served, tmp_path):
    kit = Kit.read(served.study.invite("kit").kit("kit"))
    own_page = open_page(kit, Options(state_dir=tmp_path / "own"), bool)
    with own_page as (address, _), chromium() as browser, tab(browser, address, viewport=PHONE) as page:
        agrees_twice(page, served.study.folder, "kit")


@pytest.mark.slow
def test_a_kit_that_was_taken_over_keeps_its_new_key_under_the_next_form(served, tmp_path):
    kit, keys = Kit.read(served.study.invite("kit").kit("kit")), []

    def note_key(event):
        if isinstance(event, Connected) and event.text:
            keys.append((StateFolder(kit, tmp_path).path / "holder" / "private.key").read_bytes())

    with open_page(kit, Options(state_dir=tmp_path, take_over=True), note_key) as (address, _):
        own = Requests(address)
        own.post("consent", version=version_of(FORM))
        wait_until(lambda: keys)
        write_consent_form(served.study.folder, "Amended.")
        own.wait_for(lambda state: state["phase"] == "consent")
        first = keys.pop()
        own.post("consent", version=version_of("Amended."))
        assert wait_until(lambda: keys)[-1] == first


def test_a_sign_up_uploads_nothing_until_they_agree_to_the_new_form(served):
    sender = Sender(served.operator.signup().url, "w1").join()
    seen = sender.ask("terms")["version"]
    write_consent_form(served.study.folder, "Amended.")
    with pytest.raises(Refusal, match="form has changed"):
        sender.ask("upload", {"edition": 0, "holder_keys": [], "labelled": 0})
    with pytest.raises(Refusal, match="just changed"):
        sender.ask("consent", {"version": seen})
    assert sender.ask("consent", {"version": sender.ask("terms")["version"]})["phase"] == "joined"
    assert [each.agreed for each in consent_history(served.study.folder)] == [["w1"], ["w1"]]
