"""The JSON Schema of `datafactory.yaml`, for editors. `python -m datafactory.config.schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import BeforeValidatorFunctionSchema

from datafactory.config.dataset import as_list
from datafactory.config.project import KINDS, ProjectFile


class _Generator(GenerateJsonSchema):
    """Lets one value stand for a list of one, and a built-in extractor's name also fit a user's own."""

    def function_before_schema(self, schema: BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        found = super().function_before_schema(schema)
        if schema["function"]["function"] is as_list:
            return {"anyOf": [found, found.get("items", {}), {"type": "null"}]}
        return found

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    models = list(KINDS.values())
    references, shared = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_Generator
    )
    definitions = shared["$defs"]
    for model in models:
        required = definitions[model.__name__]["required"]
        required[:] = [
            "kind",
            *(name for name in required if name != "modalities"),
        ]  # A recipe may fill it in.
    pair = {"type": "array", "items": {"type": ["number", "null"]}, "minItems": 2, "maxItems": 2}
    columns = {"type": ["string", "array"]}
    short_forms = {
        "Range": pair,
        "SequenceFile": {"type": ["string", "null"]},
        "Explode": columns,
        "MultiLabel": columns,
    }
    for name, short_form in short_forms.items():
        definitions[name] = {"anyOf": [definitions[name], short_form]}
    schema = ProjectFile.model_json_schema(schema_generator=_Generator) | shared
    schema["properties"]["datasets"]["additionalProperties"] = {"oneOf": list(references.values())}
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "title": "datafactory.yaml"}


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=1))
