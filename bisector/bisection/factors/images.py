"""This factor varies the image that a case runs in, with the rest of its platform."""

from collections.abc import Mapping
from dataclasses import replace

from bisector.bisection.candidates import Candidate, Change, Kind, Suspect, Value
from bisector.bisection.factors.base import Factor
from bisector.model import Cell, Environment, Platform
from bisector.packages.lock import Origin, lock_of
from bisector.text import digest

IMAGE = Suspect(Kind.IMAGE, "image")


def image_value(platform: Platform) -> Value:
    label = _label(platform)
    return Value(digest(platform.name, platform.image), f"image {label}", platform)


def _label(platform: Platform) -> str:
    return (platform.image and platform.image.name) or platform.name


class ImageFactor(Factor):
    kind = Kind.IMAGE
    cause_kind = "image"

    def apply(self, cell: Cell, candidate: Candidate) -> Cell:
        if not (value := candidate.values.get(IMAGE)):
            return cell
        shown = {IMAGE.name: self.shown(value)} if IMAGE in candidate.focus else {}
        return replace(cell, platform=value.detail, packages=cell.packages | shown)

    def observe(
        self, candidate: Candidate, cell: Cell, environment: Environment
    ) -> Mapping[Suspect, Value]:
        return {IMAGE: image_value(cell.platform)}

    def names(self, change: Change, cell: Cell, environment: Environment) -> list[str]:
        pins = lock_of(environment).pins.values()
        borrowed = [pin.name for pin in pins if pin.origin is Origin.SYSTEM]
        python = ["python"] if environment.provider == "system" else []
        return [IMAGE.name, "platform", *python, *borrowed, *environment.image_packages]

    def shown(self, value: Value) -> str:
        return _label(value.detail)
