import re
import signal

import pytest

from flead import Study
from tests.support.links import Sender
from tests.support.page import Requests, address_of
from tests.support.processes import Process, wait_until


@pytest.mark.slow
def test_you_can_be_the_fourth_annotator(tiny_model, tmp_path):
    flags = ["--join", "--no-browser", "--out", tmp_path / "demo", "--model", tiny_model]
    demo = Process(tmp_path / "demo.log", "demo", *flags)
    try:
        demo.wait_for("You are the fourth annotator")
        page = Requests(address_of(demo))
        page.post("consent")
        page.wait_for(lambda _: page.ids())
        page.label(*["praise", "question"] * 10)
        page.post("finish")
        demo.wait_for("round  cross-entropy")
        demo.wait_for("until you press Ctrl-C")
    finally:
        demo.popen.send_signal(signal.SIGINT)
    output = demo.finish(status=130)

    status = Study(tmp_path / "demo" / "study").status()
    assert [each.annotators for each in status.shaped_by] == [4] * status.rounds
    assert (status.privacy, [(each.name, each.is_helper) for each in status.holders]) == ("secure", [("partner", True)])
    assert [each.labelled for each in status.annotators if each.name == "you"] == [20]
    assert re.search(r"\d%\s+Do you open on Sundays", output)


@pytest.mark.slow
def test_you_can_sign_up_from_a_link(tiny_model, tmp_path):
    flags = ["--link", "--no-browser", "--out", tmp_path / "demo", "--model", tiny_model]
    demo = Process(tmp_path / "demo.log", "demo", *flags)
    try:
        url, worker = address_of(demo).split("&worker=")
        you = Sender(url, worker).join()
        assert you.send(lambda _: ["praise"])["completion_code"] == "DEMO-DONE"
        demo.wait_for("until you press Ctrl-C")
        wait_until(lambda: [each["standing"] for each in you.state()["uploads"]] == ["in_model"], you.state)
    finally:
        demo.popen.send_signal(signal.SIGINT)
    assert "generous 172, literal 172, wary 172, you 12" in demo.finish(status=130)
