"""The annotator's page under `flead join`, in Chromium and in Firefox."""

import errno
import hashlib
import io
from dataclasses import replace

import openpyxl
import pytest
from PIL import Image

from flead_client.page import journal
from flead_client.secure.holder import KeyDuties
from flead_client.state import StateFolder
from flead_client.texts.downloads import Downloads
from flead_common.items.annotations import Picture, Span
from flead_common.texts.calls import Offer
from tests.support.firefox import firefox
from tests.support.page import LAPTOP, PHONE, chromium, give_share, press, sees, tab, text_of

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<img src=//site.example/x onerror=alert(1)><script>alert(2)</script>"
TEXTS = [MARKUP, "هذا نص عربي (1)!", "これは日本語です", "W" * 300, "the last one"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def shows(page, position):
    sees(page, "#position", f"Item {position} of")


def test_a_whole_share_by_keyboard_alone(page, browser):
    guidelines = f"# Rules\n\n{MARKUP}\n\n![x](http://site.example/x.png) [y](http://site.example)"
    own = page(TEXTS, agree=False, guidelines=guidelines, opened=[1], terms={"labels": ("no", "<b>yes</b>")})
    with tab(browser, own.address) as shown:
        expect(shown.get_by_role("heading", name="What leaves it")).to_be_visible()
        for key in ("Tab", "Tab", "Tab", "Space", "Tab", "Enter"):
            shown.keyboard.press(key)
        expect(shown.locator("#shortcut-made")).to_contain_text("FLEAD ana")
        expect(shown.locator("#content")).to_have_text(MARKUP)
        expect(shown.get_by_role("region", name="Guidelines")).to_contain_text(MARKUP)
        expect(shown.get_by_role("button", name="<b>yes</b>", exact=True)).to_have_attribute("aria-keyshortcuts", "2")
        expect(shown.locator("#open-tag")).to_be_hidden()
        press(shown, "2")
        expect(shown.locator("#open-tag")).to_be_visible()
        expect(shown.locator("#content p")).to_have_css("direction", "rtl")
        for key in ("s", "u", "1", "z"):
            press(shown, key)
        shows(shown, 4)
        shown.set_viewport_size({"width": 320, "height": 560})
        assert shown.evaluate("document.documentElement.scrollWidth") == 320
        press(shown, "ArrowLeft")
        expect(shown.locator("#given")).to_have_text("Your answer: Unsure")
        press(shown, "1")
        shown.reload()
        shows(shown, 4)
        shown.keyboard.press("/")
        expect(shown.get_by_role("searchbox")).to_be_focused()
        # Only the last key leaves one result, so no later reply replaces the link between its focus and Enter.
        shown.keyboard.type("LA")
        expect(shown.locator("#results li")).to_have_count(1)
        shown.locator("#results a").press("Enter")
        shows(shown, 5)
        for key in "21":
            press(shown, key)
        expect(shown.get_by_role("heading", name="You have seen every item")).to_be_focused()
        assert own.answers() == ["<b>yes</b>", "skipped", "no", "no", "<b>yes</b>"]
        shown.keyboard.press("Tab")
        shown.keyboard.press("Enter")
        expect(shown.get_by_role("dialog")).to_contain_text("1 item of the open sample")
        shown.keyboard.press("Tab")
        shown.keyboard.press("Enter")
        expect(shown).to_have_title("Keep FLEAD open for now · FLEAD")
        press(shown, "ArrowLeft")
        expect(shown.get_by_text("A change does not alter an update that was sent")).to_be_visible()


@pytest.mark.slow
def test_the_key_holders_are_named_before_consent_and_when_they_change(page, browser, kit, tell, tmp_path):
    own = page(TEXTS, agree=False, holders=("partner",))
    with tab(browser, own.address) as shown:
        for words in ("keys are held by partner", "operator and all the key holders", "may be chosen to hold a key"):
            expect(shown.locator("#consent-view .terms > div").filter(has_text=words)).to_be_visible()
        shown.get_by_role("button", name="I agree").click()
        shown.get_by_role("link", name="Your part", exact=True).click()
        expect(shown.locator("#holders")).to_contain_text("needs the help of partner")

        KeyDuties(replace(kit, holders=("partner",)), None, StateFolder(kit, tmp_path), tell).tell_holders(
            ["ana", "bo"]
        )
        expect(shown.locator("#warnings")).to_contain_text("key holders have changed: they were partner")
        expect(shown.locator("#holders")).to_contain_text("You hold a key")
        shown.get_by_role("button", name="Leave the study").click()
        expect(shown.get_by_role("dialog").get_by_text("leaving deletes it")).to_be_visible()
    assert "So does bo" in page(holders=("partner",)).get("state")["holders"]


def test_keys_label_only_what_was_seen(page, browser):
    own = page(TEXTS, terms={"labels": ("0", "1", "n/a")})
    with tab(browser, own.address) as shown:
        shows(shown, 1)
        shown.keyboard.down("1")
        shows(shown, 2)
        shown.keyboard.down("1")
        shown.keyboard.up("1")
        event = "new KeyboardEvent('keydown', {bubbles: true, ...key})"
        strike = f"keys => keys.forEach(key => document.body.dispatchEvent({event}))"
        shown.evaluate(strike, [{"key": "à", "code": "Digit0"}, {"key": "1"}])
        shows(shown, 3)
        shown.get_by_label("Single-key shortcuts").uncheck()
        expect(shown.locator("#choices kbd").first).to_be_hidden()
        press(shown, "1")
        assert own.answers() == ["1", "0", None, None, None]


def test_a_key_that_follows_a_change_of_view_at_once_belongs_to_the_new_view(page, browser):
    own = page(TEXTS)
    with tab(browser, own.address) as shown:
        strike = "document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {bubbles: true, key}))"
        shown.evaluate(f"for (const key of '/s') {strike}")
        expect(shown.get_by_role("searchbox")).to_be_focused()
        shown.evaluate(f"key => {{ document.querySelector('nav [data-view=label]').click(); {strike} }}", "2")
        press(shown, "Shift")
        assert own.answers() == ["yes", None, None, None, None]
        shown.go_back()
        expect(shown.get_by_role("searchbox")).to_be_visible()


@pytest.mark.slow
def test_several_labels_are_ticked_and_none_is_an_answer(page, browser):
    own = page(TEXTS, terms={"task": "multi_label", "labels": ("sexist", "racist", "ableist")})
    with tab(browser, own.address) as shown:
        shows(shown, 1)
        for key in ("Enter", "2", "3", "1", "3"):
            press(shown, key)
        expect(shown.get_by_role("checkbox", name="racist", exact=True)).to_be_checked()
        assert own.answers()[0] is None
        press(shown, "Enter")
        shown.get_by_role("button", name="None of these").click()
        shows(shown, 3)
        for key in ("3", "Enter", "2", "ArrowRight", "ArrowLeft"):
            press(shown, key)
        expect(shown.get_by_role("checkbox", name="racist", exact=True)).to_be_checked()
        assert own.answers() == ["sexist+racist", "", "ableist", "racist", None]
        shown.get_by_role("link", name="Your labels", exact=True).click()
        for option, tags in (("Labelled racist", ["sexist, racist", "racist"]), ("None of these", ["None of these"])):
            shown.get_by_role("combobox").select_option(label=option)
            expect(shown.locator("#results .tag")).to_have_text(tags)


def test_a_scale_lies_in_one_row_in_its_order(page, browser):
    steps = tuple(map(str, range(-5, 6)))
    with tab(browser, page(TEXTS, terms={"labels": steps}).address) as shown:
        expect(shown.locator("#choices bdi")).to_have_text(steps)
        assert len({button.bounding_box()["y"] for button in shown.locator("#choices button").all()}) == 1


@pytest.mark.slow
def test_two_tabs_lose_nothing_and_a_stopped_page_says_so(page, browser):
    own = page(TEXTS)
    with tab(browser, own.address) as one, tab(browser, own.address) as other:
        shows(one, 1)
        shows(other, 1)
        for key in "22":
            press(one, key)
        other.evaluate("dispatchEvent(new Event('focus'))")
        expect(other.locator("#given")).to_have_text("Your answer: yes")
        press(other, "1")
        press(other, "u")
        restarted = page()
        press(one, "1")
        expect(one.get_by_role("alert")).to_contain_text("no longer running")
        shows(one, 3)
        assert restarted.answers() == ["no", "yes", "unsure", None, None]


def test_blur_hides_each_item_until_it_is_asked_for_and_is_remembered(page, browser):
    own = page([("a first text", "its pair"), ("a second text", "another")])
    own.post("preferences", blur=True)
    with tab(browser, page().address) as shown:
        content = shown.locator("#content")
        for words in ("its pair", "another"):
            expect(content).to_contain_text(words)
            expect(content).not_to_have_css("filter", "none")
            assert words not in shown.locator("main").aria_snapshot()
            shown.keyboard.press("r")
            expect(content).to_have_css("filter", "none")
            assert words in shown.locator("main").aria_snapshot()
            press(shown, "1")
        shown.get_by_role("link", name="Your labels", exact=True).click()
        expect(shown.locator("#results .blurred")).to_have_count(2)


def test_a_span_is_marked_in_its_text(page, browser):
    with tab(browser, page([Span("We saw ", "the film", ".")], terms={"task": "span_classification"}).address) as shown:
        expect(shown.locator("#content mark")).to_have_text("the film")
        expect(shown.locator("#content")).to_have_text("We saw the film.")


def test_images_show_in_any_format_and_go_through_a_spreadsheet(page, browser, kit, tmp_path):
    folder, pictures = give_share(kit, tmp_path, []) / "images", []
    folder.mkdir()
    for width, kind in ((30, "png"), (40, "tiff")):
        Image.new("RGB", (width, 20), "red").save(data := io.BytesIO(), kind)
        sha256 = hashlib.sha256(data.getvalue()).hexdigest()
        (path := folder / f"{sha256}.{kind}").write_bytes(data.getvalue())
        pictures.append(Picture(str(path), sha256))
    own = page(pictures, terms={"task": "images"})
    with tab(browser, own.address) as shown:
        for width in (30, 40):
            expect(shown.locator("#content img")).to_have_js_property("naturalWidth", width)
            press(shown, "2")
        shown.get_by_role("link", name="Look over your labels").click()
        with shown.expect_download() as download:
            shown.get_by_role("link", name="Save as a spreadsheet").click()
        download.value.save_as(sheet := tmp_path / download.value.suggested_filename)
        own.answer(1, None)
        shown.locator("#sheet").set_input_files(sheet)
        expect(shown.get_by_role("dialog")).to_contain_text("labels.xlsx has 2 labels, of which the page already has 1")


@pytest.mark.slow
def test_a_sheet_changes_only_its_edited_rows_after_showing_them_and_can_be_undone(page, browser, tmp_path):
    own = page(TEXTS)
    with tab(browser, own.address) as shown:
        press(shown, *"2222")
        book = openpyxl.load_workbook(io.BytesIO(own.raw("labels.xlsx")[2]))
        book["Items"]["B2"] = "no"
        book.save(sheet := tmp_path / "labels.xlsx")
        press(shown, "ArrowLeft", "1", "ArrowLeft", "ArrowLeft", "u", "/")
        shown.locator("#sheet").set_input_files(sheet)
        rows = shown.locator("#offers label")
        expect(rows.locator(".tag")).to_have_text(
            ["Now: Unsure", "File: yes", "Now: no", "File: yes", "Now: yes", "File: no"]
        )
        assert [box.is_checked() for box in rows.locator("input").all()] == [False, False, True]
        assert own.answers() == ["yes", "yes", "unsure", "no", None]
        shown.get_by_role("button", name="Apply 1 change").click()
        expect(shown.locator("#brought")).to_contain_text("Changed 1 item")
        assert own.answers() == ["no", "yes", "unsure", "no", None]
        shown.get_by_role("link", name="Label", exact=True).click()
        shows(shown, 5)
        press(shown, "z", "z")
        assert own.answers() == ["yes", "yes", "yes", "no", None]


def test_skipped_items_are_gone_through_once_and_search_ignores_case_and_width(page, browser):
    own = page(["=1+1", "Straße nach Köln", "مرحبا بالعالم", "ＦＵＬＬ width", "the last one"], opened=[2])
    with tab(browser, own.address) as shown:
        press(shown, *"s1ssu")
        shown.get_by_role("button", name="Go to the skipped items").click()
        for position in (1, 3, 4):
            shows(shown, position)
            press(shown, "s")
        expect(shown.locator("#end")).to_contain_text("You skipped 3 items")
        press(shown, "/")
        for words, found in (("köln STRASSE", ["2"]), ("full", ["4"]), ("بالعالم", ["3"]), ("nowhere", [])):
            shown.get_by_role("searchbox").fill(words)
            expect(shown.locator("#results .number")).to_have_text(found)
        shown.get_by_role("searchbox").clear()
        for option, found in (("label:no", ["2"]), ("skipped", ["1", "3", "4"]), ("open", ["3"]), ("left", [])):
            shown.get_by_role("combobox").select_option(option)
            expect(shown.locator("#results .number")).to_have_text(found)


def test_a_full_disk_keeps_the_item_unanswered_and_says_so(page, browser, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(journal, "append_line", full)
    with tab(browser, page(TEXTS).address) as shown:
        press(shown, "1")
        expect(shown.get_by_role("alert")).to_contain_text("not saved, because your computer says: No space left")
        shows(shown, 1)
        expect(shown.locator("#undo")).to_be_disabled()


@pytest.mark.slow
def test_a_double_click_a_held_enter_and_space_after_a_click_each_answer_one_item(page, browser):
    own = page([*"abcdef"])
    with tab(browser, own.address) as shown:
        yes = shown.get_by_role("button", name="yes")
        yes.dblclick(delay=60)
        shows(shown, 2)
        yes.click()
        shows(shown, 3)
        press(shown, "Space", "Enter")
        yes.focus()
        for _ in range(2):
            shown.keyboard.down("Enter")
            shows(shown, 4)
        shown.keyboard.up("Enter")
        # A slow double click.
        yes.dispatch_event("click", {"detail": 2})
        press(shown, "u")
        assert own.answers() == ["yes", "yes", "yes", "unsure", None, None]


@pytest.mark.parametrize(
    ("labels", "keys", "given"),
    [
        (("-1", "0", "1"), "- 1 1 0 - 0", ["-1", "1", "0"]),
        (("−1 bad", "+1 good", "other"), "- 1 + 1 a", ["−1 bad", "+1 good", "other"]),
        (tuple(map(str, range(1, 11))), "1 0 1 Enter 1 5 9", ["10", "1", "9"]),
    ],
)
def test_a_number_is_typed_as_it_reads(page, browser, labels, keys, given):
    own = page(TEXTS[:4], terms={"labels": labels})
    with tab(browser, own.address) as shown:
        press(shown, *keys.split())
        assert own.answers() == [*given, None]


def test_skipping_erases_no_label_and_unticking_every_box_does(page, browser):
    own = page(TEXTS[:3], terms={"task": "multi_label", "labels": ("a", "b")})
    with tab(browser, own.address) as shown:
        press(shown, "1", "Enter", "2", "Enter", "ArrowLeft", "s")
        shows(shown, 3)
        assert own.answers() == ["a", "b", None]
        press(shown, "ArrowLeft", "2", "ArrowRight")
        expect(shown.locator("#saved")).to_have_text("Item 2 has no answer now")
        assert own.answers() == ["a", None, None]


def test_on_a_phone_no_label_is_hidden_and_the_buttons_stay_put_whatever_the_text(page, browser):
    labels = tuple(f"The writer expresses feeling {letter} towards the other person" for letter in "ABCDEFGHIJKL")
    texts = ["a post " * 35, "a long text " * 500, "@user @user هذا نص عربي"]
    own = page(texts, terms={"task": "multi_label", "labels": labels})
    with tab(browser, own.address, viewport=PHONE) as shown:
        where = "[...choices.children].map((each) => each.getBoundingClientRect().y + scrollY)"
        before = shown.evaluate(where)
        assert shown.evaluate("[item, choices].every((each) => each.scrollHeight <= each.clientHeight)")
        press(shown, "b")
        expect(shown.locator("#choices label").last).to_be_in_viewport(ratio=0.9)
        press(shown, "Enter")
        assert shown.evaluate(where) == before
        shown.get_by_label("Blur items until I ask").check()
        shown.evaluate("scrollTo(0, 0)")
        expect(shown.get_by_role("button", name="Show it")).to_be_in_viewport(ratio=1)
        press(shown, "s")
        expect(shown.locator("#content p")).to_have_css("direction", "rtl")
        shown.set_viewport_size(LAPTOP)
        expect(shown.locator("#confirm")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("one_visit", [False, True])
def test_a_latecomer_is_not_asked_to_label_a_finished_study(page, browser, kit, tmp_path, one_visit):
    Downloads(kit.terms, give_share(kit, tmp_path, TEXTS), None).note(offer=Offer("share", "model", 3))
    with tab(browser, page(terms={"one_visit": one_visit}).address) as shown:
        expect(shown.locator("#end-title")).to_have_text("The study is finished")
        expect(shown.locator("#work")).to_be_hidden()
        assert shown.get_by_role("button", name="Label anyway").is_visible() == one_visit


@pytest.mark.slow
def test_in_firefox_one_consents_labels_undoes_searches_and_finishes(page):
    own = page(TEXTS, agree=False, terms={"labels": ("-1", "0", "1")})
    with firefox() as other, tab(other, own.address, viewport=PHONE) as shown:
        shown.click("#agree")
        sees(shown, "#content", MARKUP)
        shown.click("#choices [value='1']", click_count=2)
        sees(shown, "#position", "Item 2 of")
        press(shown, "Space", "-", "1", "u", "0", "z")
        assert shown.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        shown.reload()
        sees(shown, "#position", "Item 4 of")
        press(shown, "/")
        sees(shown, "#found", "5 items")
        press(shown, *"LAST")
        assert text_of(shown, "#results .number").split() == ["5"]
        shown.click("#results a")
        sees(shown, "#position", "Item 5 of")
        press(shown, "0", "s")
        shown.click("#end-finish")
        sees(shown, "#end-title", "Keep FLEAD open for now")
        assert own.answers() == ["1", "-1", "unsure", "skipped", "0"]
