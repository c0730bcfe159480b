"""Settings from Python or from a YAML file, whose mistakes are reported where they stand."""

import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from datafactory.config.dataset import nearest
from datafactory.errors import ConfigError

MAX_BYTES = 20_000_000
M = TypeVar("M", bound=BaseModel)
Place = Sequence[str | int]
_NUMBER = re.compile(r"[-+]?(?:(?P<whole>[0-9]{1,30})|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")


def _unquoted(data: Any, place: Place) -> Any:
    """`data` with numbers for the texts at `place` that spell them. To YAML, `"15"` and `1e-3` are both text."""
    if isinstance(data, str):
        match = _NUMBER.fullmatch(data.strip())
        return data if not match else int(data) if match["whole"] else float(data)
    for depth, step in enumerate(place):  # Some steps name a member of a union, and no key.
        if isinstance(data, dict) and step in data:
            return data | {step: _unquoted(data[step], place[depth + 1 :])}
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            return [*data[:step], _unquoted(data[step], place[depth + 1 :]), *data[step + 1 :]]
    if isinstance(data, list):
        return [_unquoted(each, ()) if isinstance(each, str) else each for each in data]
    return data


class Settings:
    """Nested settings as `data`, and errors that name a place in them. `origin` says where they were given."""

    def __init__(self, data: Any, origin: str) -> None:
        self.data, self._origin = data, origin

    def validate(self, model: type[M], data: Any, place: Place = ()) -> M:
        """`data`, which stands at `place`, as a `model`. A quoted number counts where text does not."""
        try:
            return model.model_validate(data)
        except ValidationError as error:
            mended = reduce(_unquoted, (each["loc"] for each in error.errors()), data)
            if mended is not data and mended != data:
                return self.validate(model, mended, place)
            raise self.explain(error, place) from None

    def explain(self, error: ValidationError, place: Place = ()) -> ConfigError:
        found = [each for each in error.errors() if each["type"] != "default_factory_not_called"]
        return ConfigError("\n".join(dict.fromkeys(str(self._explain(each, place)) for each in found[:10])))

    def error(self, place: Place, message: str) -> ConfigError:
        """An error at `place`, the keys and list positions that lead to a value."""
        value, known = self.data, []
        for step in place:
            value = value.model_dump(by_alias=True) if isinstance(value, BaseModel) else value
            children: Any = dict(enumerate(value)) if isinstance(value, list) else value
            if isinstance(children, dict) and step in children:
                value = children[step]
                known.append(str(step))
        return ConfigError(f"{self._origin}: {'.'.join(known)}{': ' if known else ''}{message}")

    def _explain(self, found: ErrorDetails, place: Place) -> ConfigError:
        place, context, value = [*place, *found["loc"]], found.get("ctx", {}), found["input"]
        match found["type"]:
            case "unknown_key":
                return self.error([*place, context["key"]], found["msg"])
            case "missing":
                return self.error(place, f"the key '{place[-1]}' is missing.")
            case "value_error":
                return self.error(place, str(context["error"]))
            case "literal_error":
                choices = re.findall(r"'([^']*)'", context["expected"])
                return self.error(place, f"{value!r:.80} is not a choice. {nearest(value, choices)}")
            case "too_short":
                return self.error(place, "needs at least one entry.")
            case "model_type" | "dict_type":
                return self.error(place, "should be `key: value` pairs.")
        return self.error(place, f"{found['msg'].removeprefix('Input ')}, not {value!r:.80}.")


class Document(Settings):
    """Those of a YAML file. Errors name the line too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ConfigError(
                    f"{path} is over {MAX_BYTES // 10**6} MB. List sources in a .txt or .csv file."
                )
            loader = yaml.SafeLoader(path.read_bytes())
            self._root = loader.get_single_node()
            self._refuse_repeated_keys(self._root, depth=4)
            self.data = loader.construct_document(self._root) if self._root else None
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = " Put quotes around a value that starts with *." if "alias" in str(error) else ""
            raise ConfigError(f"{path}, line {line}: not valid YAML: {error.problem}.{hint}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise ConfigError(f"{path} is not a YAML file in UTF-8: {str(error).splitlines()[0]}") from None

    def error(self, place: Place, message: str) -> ConfigError:
        node, line, known = self._root, 1, []
        for step in place:
            if isinstance(node, yaml.MappingNode):
                pair = next((pair for pair in node.value if pair[0].value == str(step)), None)
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                pair = (node.value[step], node.value[step])
            else:
                pair = None
            if pair:
                line, node = pair[0].start_mark.line + 1, pair[1]
                known.append(str(step))
        where = f"{'.'.join(known)}: " if known else ""
        return ConfigError(f"{self.path}, line {line}: {where}{message}")

    def _refuse_repeated_keys(self, node: yaml.Node | None, depth: int) -> None:
        seen = set()
        for key, value in node.value if depth and isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise ConfigError(
                    f"{self.path}, line {key.start_mark.line + 1}: '{key.value}' is given twice."
                )
            seen.add(str(key.value))
            self._refuse_repeated_keys(value, depth - 1)
