"""Searches a list of images."""

from collections.abc import Sequence
from dataclasses import replace

from bisector.bisection.bisector import Bisector
from bisector.bisection.candidates import Candidate
from bisector.bisection.conclusion import Conclusion, concluded
from bisector.bisection.factors.images import IMAGE, image_value
from bisector.bisection.questions.direction import either_way
from bisector.model import Image


def search_images(bisector: Bisector, images: Sequence[str]) -> Conclusion:
    base = bisector.subject.cell()
    if base.python == "auto":
        # What differs between images is often their Python's packages, so use it if there is one.
        base = replace(base, recipe=replace(base.recipe, python=("system", *base.recipe.python)))
    candidates = [
        Candidate(base=base)
        .having({IMAGE: image_value(replace(base.platform, image=Image(name)))})
        .labelled(name, focus=(IMAGE,))
        for name in images
    ]
    return concluded("images", "image", IMAGE, either_way(bisector, "images", candidates))
