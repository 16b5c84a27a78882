"""Made-up secrets, of the kinds that services hand out."""

import base64
import string
import uuid


def random_name(chance):
    return "_".join("".join(chance.choices(string.ascii_uppercase, k=5)) for _ in range(2))


def random_secret(chance):
    def of(letters):
        return "".join(chance.choices(letters, k=chance.randint(16, 48)))

    kinds = [
        chance.randbytes(chance.randint(8, 24)).hex(),
        base64.b64encode(chance.randbytes(chance.randint(16, 40))).decode(),
        str(uuid.UUID(int=chance.getrandbits(128))),
        of(string.ascii_lowercase),
        of(string.ascii_letters + string.digits + "-_"),
        "p" + of(string.ascii_letters + string.digits + "!#$%&'\"()+,/:;<=>?@\\^ é") + "1",
    ]
    return chance.choice(kinds)
