"""Raw media to verified, versioned training sets. Names load on first use, so importing this is quick."""

from typing import TYPE_CHECKING

from datafactory.lazy import lazy_exports

if TYPE_CHECKING:
    from datafactory.config.python import Images, Sequences, Video
    from datafactory.dataset import Dataset, open
    from datafactory.errors import ConfigError, DataFactoryError
    from datafactory.project import Project

__all__ = ["ConfigError", "DataFactoryError", "Dataset", "Images", "Project", "Sequences", "Video", "open"]
__getattr__ = lazy_exports(
    __name__,
    dict.fromkeys(["Images", "Sequences", "Video"], "config.python")
    | dict.fromkeys(["Dataset", "open"], "dataset")
    | dict.fromkeys(["ConfigError", "DataFactoryError"], "errors")
    | {"Project": "project"},
)


def __dir__() -> list[str]:
    return [*__all__, *globals()]
