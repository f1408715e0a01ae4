"""For deploy/check-links.sh: one sender for each HTTPS address in the arguments labels the tiny model's texts."""

import sys
from http.client import HTTPSConnection

from tests.support.links import Sender, text_of
from tests.support.tiny import labelled


class SenderOverTls(Sender):
    def connect(self):
        return HTTPSConnection(self._url.netloc, timeout=60)


if __name__ == "__main__":
    labels = dict(labelled(30))
    for number, url in enumerate(sys.argv[1:]):
        state = SenderOverTls(url, f"worker-{number}").join().send(lambda item: [labels[text_of(item)]])
        print(state["name"], state["uploads"])
