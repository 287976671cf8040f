"""NNAPI models, as the JSON of schemas/nnapi-model.schema.json."""

import codecs
import json

from nnrun.errors import ModelError
from nnrun.formats.nnapi.document import read_document
from nnrun.formats.nnapi.operators import OPERATORS
from nnrun.graph import Network

__all__ = ["OPERATORS", "read", "recognises"]


def recognises(content: bytes) -> bool:
    start = content[:4096]
    return codecs.decode(start, json.detect_encoding(start), "ignore").lstrip().startswith("{")


def read(content: bytes) -> Network:
    try:
        document = json.loads(content[:])
    except (ValueError, RecursionError) as error:
        raise ModelError(f"is not whole, valid JSON: {error}") from None
    return read_document(document, content)
