"""Scripts that bury a few lines in what looks like a training job."""

import random
import textwrap

_HEAD = '''"""Train a small model."""
import argparse
import json
import logging
import math
import os
import random
import time
{imports}

log = logging.getLogger("train")
DEFAULTS = {{"epochs": 2, "rate": 0.1, "seed": 7}}


class Meter:
    def __init__(self, name):
        self.name = name
        self.values = []

    def add(self, value):
        self.values.append(value)

    def mean(self):
        return sum(self.values) / max(len(self.values), 1)


def parse():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=DEFAULTS["epochs"])
    parser.add_argument("--rate", type=float, default=DEFAULTS["rate"])
    return parser.parse_args()


def load_data(size):
    draw = random.Random(DEFAULTS["seed"])
    rows = [(draw.random(), draw.random()) for _ in range(size)]
    return rows[: size // 2], rows[size // 2 :]

'''
_TAIL = """
class Trainer:
    def __init__(self, options):
        self.options = options
        self.weight = 0.0
        self.loss = Meter("loss")
{setup}

    def step(self, batch):
        x, y = batch
        error = self.weight * x - y
{bug}
        self.weight -= self.options.rate * error * x
        self.loss.add(error * error)
        return error

    def fit(self, rows):
        for epoch in range(self.options.epochs):
            for batch in rows:
                self.step(prepare(batch))
            log.info("epoch %d: %f", epoch, self.loss.mean())


def main():
    options = parse()
    started = time.time()
    train, test = load_data(8)
    trainer = Trainer(options)
    trainer.fit(train)
    os.makedirs("out", exist_ok=True)
    with open("out/result.json", "w") as file:
        json.dump({{"loss": trainer.loss.mean(), "held": len(test)}}, file)
    print("done in", math.ceil(time.time() - started))


if __name__ == "__main__":
    main()
"""


def training_script(bug, lines=100, imports="import lib", setup="pass", seed=0):
    """At least so many lines of code, nearly all of which run. `bug` is in the training step."""
    inner = {"bug": bug, "setup": setup}
    tail = _TAIL.format(**{key: textwrap.indent(text, " " * 8) for key, text in inner.items()})
    head, draw, stages = _HEAD.format(imports=imports), random.Random(seed), []
    while sum(map(bool, "".join([head, *stages, tail]).splitlines())) + len(stages) + 3 < lines:
        stages.append(
            f"\ndef stage{len(stages)}(x, y):\n    scale = {draw.uniform(0.5, 1.5):.2f}\n"
            f"    if x > {draw.random():.2f}:\n        y = math.tanh(y)\n"
            "    return x * scale, y\n\n"
        )
    calls = "".join(f"    x, y = stage{n}(x, y)\n" for n in range(len(stages)))
    prepare = f"\ndef prepare(batch):\n    x, y = batch\n{calls}    return x, y\n\n"
    return "".join([head, *stages, prepare, tail])
