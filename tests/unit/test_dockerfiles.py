import pytest

from bisector.backends.docker.dockerfile import base_images, buildkit_feature
from bisector.commands.doctor import engine_limits
from bisector.model import Image


@pytest.mark.parametrize(
    ("lines", "feature"),
    [
        ("RUN --mount=type=cache,target=/c \\\n  # why\n  make", "RUN --mount"),
        ("RUN python3 <<'EOF'\nfrom os import path\nEOF", "a heredoc (RUN <<EOF)"),
        ("COPY --from=a --link x y", "COPY --link"),
        ("ARG TARGETARCH\nRUN echo ${TARGETARCH}", "the automatic argument TARGETARCH"),
        ("ARG TARGETARCH=amd64\nRUN echo $TARGETARCH", None),
        ("RUN pip install --no-cache-dir x && echo 'a <<b ' $((1<<2))", None),
        ("# syntax=docker/dockerfile:1\nCOPY --chown=1:1 x y", None),
    ],
)
def test_what_needs_buildkit_is_named(lines, feature):
    assert buildkit_feature(Image(dockerfile=f"FROM a\n{lines}")) == feature


def test_one_arg_may_have_several_names():
    text = 'ARG NAME=debian \\\n # which\n TAG="12" UNSET\nFROM $NAME:${TAG}${UNSET}'
    assert base_images(Image(dockerfile=text, build_args={"NAME": "ubuntu"})) == ["ubuntu:12"]


def test_doctor_says_what_an_engine_lacks():
    info = {"SecurityOptions": ["name=rootless"], "MemoryLimit": False}
    assert len(list(engine_limits(info, "ssh://build", podman=True))) == 4
    assert not list(engine_limits({"MemoryLimit": True}, "the default socket", podman=False))
