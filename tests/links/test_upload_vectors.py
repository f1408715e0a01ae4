"""The upload is written twice, in Python and for the browser. upload_vectors.json holds both to the same bytes."""

import base64
import json
import socket
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from starlette.applications import Starlette

from flead_common.one_visit.sums import QUERY_SIZE, SumLayout
from flead_common.page.assets import asset_routes
from flead_common.secure.masking import WORD, add_mask, to_words, unseal
from flead_common.study.label_types import label_set, label_type
from flead_common.study.tasks import MULTI_LABEL
from flead_common.texts.tally import Ballot
from flead_common.web import serving
from tests.support.page import chromium

CASES = json.loads(Path(__file__).with_name("upload_vectors.json").read_text())
UPLOAD = """async ({ instruction, answers, holder_keys, context, random }) => {
  const { ballotOf, masked, summed } = await import("/upload.js");
  const votes = new Map(Object.entries(answers));
  const values = instruction.ballot ? ballotOf(instruction, votes) : summed(instruction, answers);
  const draw = () => Uint8Array.from(random.shift().match(/../g), (pair) => parseInt(pair, 16));
  return masked(values, holder_keys, context, draw);
}"""
SEND_THRICE = """async ({ instruction, answers, holder_keys, context }) => {
  const { send } = await import("/upload.js");
  const posted = [];
  const asked = { ...instruction, holder_keys, keep: 0.5, stored_seeds: {} };
  let record, part = 0;
  const saved = { load: async () => structuredClone(record), store: async (own) => (record = structuredClone(own)) };
  const api = {
    get: async () => ({ ...asked, context: context + part, part, sent_before: part ? 4 : 0 }),
    post: async (_, body) => {
      if (posted.push(body.part) === 1) throw new Error("the connection is lost");
      if (body.part) asked.stored_seeds[part++] = body.part.sealed[0];
      return { next_part: part };
    },
  };
  const work = { edition: 0, answers: new Map(Object.entries(answers)), checks: new Map() };
  await send(api, saved, work).catch(() => {});
  work.answers.set(instruction.keys[0], ["yes"]).set(instruction.keys[3], ["no"]);
  await send(api, saved, work);
  await send(api, saved, work);
  // Another browser's part 1 is the one that arrived, and it may have had any item.
  asked.stored_seeds[1] = "another";
  delete record.parts[1].answers[instruction.keys[3]];
  await send(api, saved, work);
  return posted;
}"""
SEND_BALLOTS = """async ({ instruction, holder_keys, context }) => {
  const { send } = await import("/upload.js");
  const posted = [];
  let record;
  const saved = { load: async () => record, store: async (own) => (record = own) };
  const answers = new Map(["a", "b", ...instruction.keys].map((key) => [key, null]));
  for (const keys of [["a"], ["b", "gone"], ["a"]]) {
    const ballot = { id: keys.join(), keys, removed: ["gone"], most_blanks: 0, context };
    const get = async () => ({ ...instruction, holder_keys, context, keep: 1, stored_seeds: {}, part: 0, ballot });
    const post = async (_, body) => posted.push(JSON.parse(JSON.stringify(body.ballot))) && { next_part: 0 };
    await send({ get, post }, saved, { edition: 0, answers, checks: new Map() });
  }
  return posted;
}"""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["about"])
def test_python_makes_the_same_words_and_opens_the_seeds(case):
    asked, task = case["instruction"], case["task"]
    spell = label_set if task == MULTI_LABEL else "".join
    votes = {key: None if own is None else spell(own) for key, own in case["answers"].items()}
    if ballot := asked.get("ballot"):
        words = to_words(Ballot.of(ballot["keys"], label_type(task, asked["labels"])).filled(votes).astype(float))
    else:
        queries = np.frombuffer(base64.b64decode(asked["queries"]), "<i2").reshape(-1, QUERY_SIZE).astype(np.int64)
        words = (
            SumLayout(tuple(asked["labels"]), task).of_queries(queries, list(map(votes.get, asked["keys"]))).view(WORD)
        )
    for secret, sealed, seed in zip(case["holder_secrets"], case["upload"]["sealed"], case["random"][::2], strict=True):
        key = X25519PrivateKey.from_private_bytes(bytes.fromhex(secret))
        assert unseal(sealed, key, case["context"].encode()).hex() == seed
        add_mask(words, bytes.fromhex(seed))
    assert words.tobytes().hex() == case["upload"]["words"]


@pytest.mark.slow
def test_a_browser_makes_the_same_bytes_and_sends_an_answer_once():
    with (
        socket.create_server(("127.0.0.1", 0)) as port,
        serving(port, Starlette(routes=asset_routes("link"))),
        chromium() as browser,
    ):
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port.getsockname()[1]}/upload.js")
        assert [page.evaluate(UPLOAD, case) for case in CASES] == [case["upload"] for case in CASES]

        lost, retried, added, nothing_new, from_another_browser = page.evaluate(SEND_THRICE, CASES[0])
        assert lost == retried and (lost["number"], lost["answers"]) == (0, 3)
        assert (added["number"], added["answers"], nothing_new, from_another_browser) == (1, 1, None, None)

        first, second, first_again = page.evaluate(SEND_BALLOTS, CASES[0])
        assert (first["id"], second["id"], first_again) == ("a", "b,gone", second)
        assert set(second) == {"id", "holder_keys", "sealed", "words"}

        too_long = CASES[0]["instruction"] | {"queries": base64.b64encode(np.full(4 * QUERY_SIZE, 102, "<i2")).decode()}
        with pytest.raises(Exception, match="privacy bound"):
            page.evaluate(UPLOAD, CASES[0] | {"instruction": too_long})
