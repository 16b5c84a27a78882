"""The JSON Schema that editors check a matrix file against. Run as a module, it is printed."""

import json
from typing import Any

from bisector.matrix.file.schema import MatrixFile

_ANCHORS = r"^(x[-_]|\.|\$schema$)"


def json_schema() -> dict[str, Any]:
    schema = MatrixFile.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        keys = section["properties"]
        for key in keys.values():
            key.pop("title", None)
            if key.get("default") in (None, [], {}):
                key.pop("default", None)
        # As patterns, so that an editor accepts these spellings but does not offer them.
        underscored = {f"^{k.replace('-', '[-_]')}$": v for k, v in keys.items() if "-" in k}
        section["patternProperties"] = {_ANCHORS: {}, **underscored}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
