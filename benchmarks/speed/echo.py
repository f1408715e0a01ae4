"""The least that a round could cost: raw bytes go to each client and come back, over gRPC under mutual TLS.

Nothing is encoded, checked or averaged. The server sends the next round once all have returned the last. Nothing is
stored either, unless the last argument is `storing`: then each side puts an update on disk before it goes on.
"""

import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from queue import SimpleQueue

import grpc

from flead_common.files import replacing
from flead_common.protocol.codes import PIECE
from flead_common.study.kit import Kit


def _store(folder: Path, pieces: Iterable[bytes]) -> None:
    with replacing(folder / f"update-{threading.get_native_id()}") as file:
        file.writelines(pieces)


def serve(study: Path, address: str, clients: int, size: int, is_storing: bool) -> None:
    pieces = [bytes(min(PIECE, size - start)) for start in range(0, size, PIECE)]
    numbers = count()
    together = threading.Barrier(clients, lambda: print(f"Round {next(numbers)} is done"))

    def join(returned: Iterator[bytes], _: object) -> Iterator[bytes]:
        while True:
            together.wait()
            yield from pieces
            update = (next(returned) for _ in pieces)
            if is_storing:
                _store(study, update)
            else:
                assert sum(map(len, update)) == size

    server = grpc.server(ThreadPoolExecutor(clients))
    handler = grpc.method_handlers_generic_handler("Echo", {"Join": grpc.stream_stream_rpc_method_handler(join)})
    server.add_generic_rpc_handlers([handler])
    own, authority = (study / "certs/server.pem").read_bytes(), (study / "certs/ca.crt").read_bytes()
    server.add_secure_port(address, grpc.ssl_server_credentials([(own, own)], authority, require_client_auth=True))
    server.start()
    print("Listening on", address)
    server.wait_for_termination()


def echo(path: Path, size: int, is_storing: bool) -> None:
    kit, held = Kit.read(path), []
    credentials = grpc.ssl_channel_credentials(kit.authority.encode(), kit.key.encode(), kit.certificate.encode())
    received: SimpleQueue[bytes] = SimpleQueue()
    with grpc.secure_channel(str(kit.address), credentials) as channel:
        for piece in channel.stream_stream("/Echo/Join")(iter(received.get, None)):
            held.append(piece)
            if is_storing:
                if sum(map(len, held)) < size:
                    continue
                _store(path.parent, held)
            while held:
                received.put(held.pop(0))


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve(Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), int(sys.argv[5]), sys.argv[-1] == "storing")
    else:
        echo(Path(sys.argv[2]), int(sys.argv[3]), sys.argv[-1] == "storing")
