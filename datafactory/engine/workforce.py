"""Choosing where a run's tasks go: to processes here, or to a cluster."""

from collections.abc import Callable
from importlib.util import find_spec

from datafactory.config import Project
from datafactory.config.cluster import LOCAL, checked_address
from datafactory.engine.builder import builder_class
from datafactory.engine.workers.pool import Workers
from datafactory.errors import ConfigError
from datafactory.formatting import how_to_install
from datafactory.storage.layout import Layout

_SHARED_LIBRARIES = ("msgspec", "numpy", "pyarrow")


def cluster_pool(
    project: Project, address: str | None, most_cores: int | None, tell: Callable[[str], object]
) -> Workers | None:
    """The pool of the cluster at `address`, or else of the config's. None if that is this machine."""
    try:
        address = checked_address(address or project.cluster)
    except ValueError as error:
        raise ConfigError(f"cluster: {error}") from None
    if address == LOCAL:
        return None
    if not find_spec("ray"):
        raise ConfigError(
            f"A cluster needs Ray: {how_to_install('ray')}, or build on this machine with `--cluster local`."
        )
    from datafactory.engine.cluster.pool import ClusterPool

    own = {name for dataset in project.datasets.values() for name in builder_class(dataset.kind).LIBRARIES}
    libraries = sorted(own.union(_SHARED_LIBRARIES))
    return ClusterPool(address, Layout(project.root).state, libraries, most_cores, tell)
