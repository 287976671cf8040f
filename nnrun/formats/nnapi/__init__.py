"""NNAPI models, as the JSON of schemas/nnapi-model.schema.json."""

import codecs
import json

from nnrun.errors import ModelError
from nnrun.formats.nnapi.document import read_document
from nnrun.formats.nnapi.operators import OPERATORS
from nnrun.formats.nnapi.roles import roles_of
from nnrun.graph import Network
from nnrun.graph.network import Content

__all__ = ["OPERATORS", "read", "recognises", "roles_of"]


def recognises(content: Content) -> bool:
    start = content[:4096]
    return codecs.decode(start, json.detect_encoding(start), "ignore").lstrip().startswith("{")


def read(content: Content) -> Network:
    try:
        document = json.loads(content[:])
    except (ValueError, RecursionError) as error:
        raise ModelError(f"is not whole, valid JSON: {error}") from None
    return read_document(document, content)
