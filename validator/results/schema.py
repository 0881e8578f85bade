"""The published JSON Schema of `results.json`. `make schema` writes it into the docs."""

import json

from validator.results.document import Results


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Results.model_json_schema()
    return json.dumps(schema, indent=1)


if __name__ == "__main__":
    print(schema_text())
