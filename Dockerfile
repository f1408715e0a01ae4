# docker build --target server -t flead-server .
# docker build --target client -t flead-client .        For an NVIDIA GPU, add --build-arg COMPUTE=cu130
# For a study of images, add --build-arg EXTRAS=vision to both.

# Any image of the Debian family that has Python 3.11 or newer, with venv.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/flead/bin:$PATH
# PyTorch's name for a build: cpu, or a CUDA release such as cu130. The CUDA builds bring their own libraries.
ARG COMPUTE=cpu
# With an empty TORCH_INDEX, pip looks where it usually does. TORCH may also be the path of a wheel.
ARG TORCH_INDEX=https://download.pytorch.org/whl/${COMPUTE}
ARG TORCH=torch
# Names from pyproject.toml's optional dependencies, parted by spaces.
ARG EXTRAS=
# torchvision loads only beside the build of torch that it was made for, so the two come from one index.
RUN python3 -m venv /opt/flead \
    && if [ -n "$TORCH_INDEX" ]; then export PIP_INDEX_URL="$TORCH_INDEX"; fi \
    && pip install "$TORCH" $(case "$EXTRAS" in *vision*) echo torchvision;; esac)
WORKDIR /source
# The dependencies have a layer of their own, so that a change of the code does not download them again.
COPY pyproject.toml .
RUN python -c "import sys, tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
    print(*sum((project['optional-dependencies'][name] for name in sys.argv[1:]), project['dependencies']), sep='\n')" \
    $EXTRAS > /tmp/requirements.txt && pip install -r /tmp/requirements.txt
COPY . .
RUN pip install --no-deps . && pip check

FROM ${BASE} AS runtime
# A new volume takes its owner from the folder that it covers. /shared is for one that several containers mount.
RUN groupadd --gid 10001 flead && useradd --no-log-init --uid 10001 --gid flead --home-dir /data flead \
    && install -d -o flead -g flead /data /shared
COPY --from=build /opt/flead /opt/flead
# PyTorch asks for the user's name, which a number given with --user does not have.
ENV PATH=/opt/flead/bin:$PATH HOME=/data HF_HOME=/data/huggingface USER=flead
# A number, because Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["flead"]

FROM runtime AS client
ENV FLEAD_STATE_DIR=/data/state
HEALTHCHECK --interval=30s --timeout=15s --start-period=10m CMD ["python", "-m", "flead.health", "client"]
CMD ["client", "annotator.kit", "labels.csv"]

FROM runtime AS server
ENV FLEAD_BIND=[::]:9092 FLEAD_MONITOR=[::]:9093
EXPOSE 9092 9093
HEALTHCHECK --interval=15s --timeout=10s --start-period=10m CMD ["python", "-m", "flead.health", "server"]
CMD ["server", "study", "--stay"]
