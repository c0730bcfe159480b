"""The card as Croissant 1.0 metadata. Addresses are relative, so it stays true wherever the folder is copied."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from datafactory.report.description import BLANK_CHECKSUM, Card, File

_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes "
    "isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_FORMATS = {
    ".parquet": "application/x-parquet",
    ".json": "application/json",
    ".png": "image/png",
    ".csd": "application/x-hdf5",
    ".lance": "application/x-lance",
    ".zarr": "application/x-zarr",
    ".tfrecords": "application/x-tfrecord",
}
_TYPES = {
    "sc:Text": pa.types.is_string,
    "sc:Boolean": pa.types.is_boolean,
    "sc:Integer": pa.types.is_integer,
    "sc:Float": lambda kind: pa.types.is_floating(kind) or pa.types.is_decimal(kind),
    "sc:Date": pa.types.is_date,
    "sc:DateTime": pa.types.is_timestamp,
}


def render(card: Card) -> str:
    stores = [{"@type": "cr:FileSet", **_named(store), "includes": f"{store}/**"} for store in card.stores]
    dataset = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "identifier": BLANK_CHECKSUM,
        "name": card.name,
        "description": card.summary,
        "keywords": [card.kind],
        "version": f"{card.version}.0.0",
        "datePublished": card.created,
        "distribution": [*map(_file_object, card.files), *stores],
        "recordSet": [_splits(card), *(_record_set(card, file) for file in card.files if file.columns)],
    }
    return json.dumps(dataset, indent=2, ensure_ascii=False) + "\n"


def _id(name: str) -> str:
    return re.sub(r"[^\w./-]", "_", name)


def _named(path: str) -> dict[str, str]:
    encoding = _FORMATS.get(PurePosixPath(path).suffix, "application/octet-stream")
    return {"@id": _id(path), "name": path, "encodingFormat": encoding}


def _file_object(file: File) -> dict[str, str]:
    return {
        "@type": "cr:FileObject",
        **_named(file.path),
        "contentUrl": file.path,
        "contentSize": f"{file.size_bytes} B",
        "sha256": file.sha256,
    }


def _splits(card: Card) -> dict[str, Any]:
    return {
        "@type": "cr:RecordSet",
        "@id": "splits",
        "name": "splits",
        "dataType": "cr:Split",
        "key": {"@id": "splits/name"},
        "field": [{"@type": "cr:Field", "@id": "splits/name", "name": "name", "dataType": "sc:Text"}],
        "data": [{"splits/name": split} for split in card.splits],
    }


def _record_set(card: Card, file: File) -> dict[str, Any]:
    """The columns that hold one plain value a row, or a list of them."""
    name, ids = _id(file.path.removesuffix(".parquet")), dict[str, str]()
    for column in file.columns:
        ids[column] = _id(column).replace("/", "_")
        while list(ids.values()).count(ids[column]) > 1:
            ids[column] += "_"
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"{name}/{ids[column]}",
            "name": column,
            **({"description": card.meanings[column]} if column in card.meanings else {}),
            "dataType": data_type,
            **({"repeated": True} if pa.types.is_list(kind) else {}),
            "source": {"fileObject": {"@id": _id(file.path)}, "extract": {"column": column}},
        }
        for column, kind in file.columns.items()
        for data_type, matches in _TYPES.items()
        if matches(kind.value_type if pa.types.is_list(kind) else kind)
    ]
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
