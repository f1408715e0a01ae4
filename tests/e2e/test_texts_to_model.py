"""A whole study, from texts to a model. Its annotators label in their pages, and are never online together."""

import csv
import json
import re
import zipfile
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice

import pytest

from flead import Study, helper, take_part
from tests.support.page import Requests, address_of, chromium, press, tab
from tests.support.processes import Process, free_port, wait_until
from tests.support.tiny import LABELS, labelled

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow
TRUTH = dict(labelled(200))
FIRST, SECOND = list(TRUTH)[:160], list(TRUTH)[160:]
NAMES = ("ana", "ben", "cho", "dev")
MAY_GO = re.compile("You can close FLEAD|Your part is done|The study is finished")
NEXT_TEXT = "() => !work.hidden && content.textContent"


class Laptops:
    """Each annotator has a home folder. Only one of them runs FLEAD at a time."""

    def __init__(self, folder, browser):
        self.folder, self.browser, self.given = folder, browser, defaultdict(dict)

    @contextmanager
    def visit(self, name):
        """The first visit names the kit. Later ones are `flead join` alone."""
        home, kit = self.folder / name, self.folder / f"{name}.kit"
        first = [kit, "--threads=1"] if kit.exists() else []
        log = self.folder / f"{name}-{len(list(self.folder.glob('*.log')))}.log"
        join = Process(log, "join", *first, "--no-browser", env={"FLEAD_STATE_DIR": str(home)})
        try:
            with tab(self.browser, address := address_of(join)) as page:
                if first:
                    page.get_by_role("button", name="I agree to take part").click()
                    kit.unlink()
                yield page, Requests(address)
                page.evaluate("location.hash = '#part'")
                page.get_by_role("button", name="Close FLEAD").click()
                expect(page.get_by_role("heading", name="FLEAD is closed")).to_be_visible()
            join.finish()
        finally:
            join.kill()

    def label(self, name, page):
        """All that is left. Ana thinks that nothing with "today" in it is anything but bad."""
        page.wait_for_selector("#work")
        while text := page.evaluate(NEXT_TEXT):
            assert text not in self.given[name]
            label = self.given[name][text] = "bad" if name == "ana" and "today" in text else TRUTH[text]
            press(page, str(LABELS.index(label) + 1))
        page.locator("#end-finish").click()

    def take_turn(self, name, assigned):
        with self.visit(name) as (page, requests):
            wait_until(lambda: len(requests.ids()) >= assigned)
            if None in requests.answers():
                self.label(name, page)
            expect(page).to_have_title(MAY_GO)


def nominal_alpha(votes):
    """`votes` has each item's labels."""

    def differing(labels):
        return sum(one != other for one in labels for other in labels) / (len(labels) - 1)

    return 1 - sum(map(differing, votes)) / differing([label for labels in votes for label in labels])


def write_texts(path, texts):
    path.write_text("\n".join(["text", *texts]), encoding="utf-8")
    return path


def test_four_annotators_who_never_meet_turn_200_texts_into_a_model(tmp_path, tiny_model, flead):
    study = tmp_path / "study"
    (guidelines := tmp_path / "guidelines.md").write_text("# How did they like it?\n\nChoose *so-so* if it was fine.")
    settings = {"model": tiny_model, "address": f"127.0.0.1:{free_port()}", "open_sample": 12, "epsilon": 30}
    flead(
        *("init", study, f"--labels={','.join(LABELS)}"),
        *("--texts", write_texts(tmp_path / "first.csv", FIRST), "--guidelines", guidelines),
        *(f"--set={key}={value}" for key, value in settings.items()),
    )
    for name in NAMES:
        assert "flead join" in flead("invite", study, name, "--out", tmp_path / f"{name}.kit")

    def status():
        return json.loads(flead("status", study, "--json"))

    def of_each(key):
        return {each["name"]: each[key] for each in status()["annotators"]}

    def take_turns_until_finished(names):
        for name in islice(cycle(names), 3 * len(names)):
            laptops.take_turn(name, of_each("assigned")[name])
            if all(of_each("in_model")[each] >= of_each("assigned")[each] - 12 for each in names):
                return wait_until(lambda: status()["state"] == "finished")
        pytest.fail(f"three visits each did not finish the study: {status()}")

    with ExitStack() as running:
        laptops = Laptops(tmp_path, running.enter_context(chromium()))
        server = Process(tmp_path / "server.log", "server", study)
        running.callback(server.kill)
        server.wait_for("Listening on")

        take_turns_until_finished(NAMES)
        overlap = Counter(text for given in laptops.given.values() for text in given)
        assert Counter(overlap.values()) == {3: 148, 4: 12}
        assert of_each("labelled") == of_each("assigned") == {name: len(laptops.given[name]) for name in NAMES}
        votes = [[laptops.given[name][text] for name in NAMES] for text, count in overlap.items() if count == 4]
        assert status()["agreement"]["krippendorff_alpha"] == pytest.approx(nominal_alpha(votes), abs=1e-3)

        with laptops.visit("dev") as (page, _):
            page.get_by_role("link", name="Your part", exact=True).click()
            expect(page.locator("#sent")).to_contain_text("masked")
            page.get_by_role("button", name="Leave the study").click()
            page.get_by_role("button", name="Erase and leave").click()
            expect(page.get_by_role("heading", name="You have left the study")).to_be_visible()
        assert [path.name for path in (tmp_path / "dev").rglob("*") if path.is_file()] == ["enrolment.json"]
        assert "dev" in " ".join(status()["warnings"])

        flead("add", study, write_texts(tmp_path / "second.csv", SECOND))
        assert "receipt" in flead("withdraw", study, "dev", "--yes")
        wait_until(lambda: status()["state"] == "training")
        take_turns_until_finished(NAMES[:3])
        assert all(laptops.given[name].keys() >= set(SECOND) for name in NAMES[:3])

        with laptops.visit("ana") as (page, _):
            page.get_by_role("link", name="See the model").click()
            expect(page.locator("#model-view")).to_contain_text("3 annotators, yours among them")
            expect(page.locator("#difference")).to_contain_text("The model chooses your label")
            comparison = page.locator("#difference").inner_text()
            page.get_by_role("button", name="Get the model ready to save").click()
            with page.expect_download() as download:
                page.get_by_role("link", name="Save the model").click()
            zipfile.ZipFile(download.value.path()).extractall(tmp_path / "ana")

    def predictions(model):
        flead("predict", model, write_texts(tmp_path / "all.csv", TRUTH), "--out", tmp_path / "predicted.csv")
        with (tmp_path / "predicted.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    flead("export", study, tmp_path / "model")
    exported = predictions(tmp_path / "model")
    assert exported == predictions(tmp_path / "ana" / "model")
    # Guessing gets a third right, and a random encoder about two thirds.
    assert sum(row["label"] == TRUTH[row["text"]] for row in exported) > len(TRUTH) / 2
    alike = sum(row["label"] == laptops.given["ana"].get(row["text"]) for row in exported)
    assert f"for {alike} of your {len(laptops.given['ana'])} items" in comparison
    assert "Traceback" not in server.output


def test_the_first_to_finish_is_told_to_come_back_when_the_key_holders_have_connected(tmp_path, tiny_model):
    settings = {"model": tiny_model, "address": f"127.0.0.1:{free_port()}"}
    study = Study.create(tmp_path / "study", LABELS, texts=FIRST[:10], **settings)
    for name in NAMES:
        study.invite(name, tmp_path / f"{name}.kit")
    with study.serve(), chromium() as browser, (laptops := Laptops(tmp_path, browser)).visit("ana") as (page, _):
        wait_until(lambda: study.status().state == "training" and not study.status().one_visit.reading)
        # The client hears that it is too early before the annotator finishes, and nothing changes after that.
        page.wait_for_timeout(1500)
        laptops.label("ana", page)
        expect(page.locator("#end-text")).to_contain_text("key holders must connect first", timeout=20_000)


@pytest.mark.parametrize("tuning", ["lora", "linear"])
def test_someone_who_missed_the_deadline_is_not_told_that_the_model_learned_from_them(tmp_path, tiny_model, tuning):
    settings = {"tuning": tuning, "rounds": 1}
    settings |= {"model": tiny_model, "address": f"127.0.0.1:{free_port()}", "overlap": 4, "quorum": 3}
    study = Study.create(tmp_path / "study", LABELS, texts=FIRST[:30], deadline="1s", final_wait="0s", **settings)
    partner, state = study.invite("partner", tmp_path / "partner.kit", helper=True), tmp_path / "state"
    *in_time, _ = (study.invite(name, tmp_path / f"{name}.kit") for name in NAMES)
    with study.serve(), chromium() as browser:
        helper(partner, once=True, state_dir=state)
        for kit in in_time:
            take_part(kit, [{"text": text, "label": TRUTH[text]} for text in FIRST[:30]], once=True, state_dir=state)
        helper(partner, state_dir=state)
        with (laptops := Laptops(tmp_path, browser)).visit("dev") as (page, _):
            expect(page.locator("#end-title")).to_have_text("The study is finished")
            if tuning == "linear":
                page.get_by_role("button", name="Label anyway").click()
                laptops.label("dev", page)
                expect(page.locator("#end-text")).to_contain_text("has your answers, but they are not in the model yet")
            else:
                expect(page).to_have_title(re.compile("The study is finished"))
            page.get_by_role("link", name="The model", exact=True).click()
            expect(page.locator("#model-view")).to_contain_text("Your labels are not in the model")
            assert not re.search("learned from everyone|waits for you", page.locator("body").text_content())
