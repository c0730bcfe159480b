"""The two resources that assets use. All projects share these objects, so their definitions merge."""

from collections.abc import Iterator
from contextlib import ExitStack

import dagster as dg

from datafactory import dataset
from datafactory.config import Project
from datafactory.engine.session import STALL_SECONDS, Session
from datafactory.errors import DataFactoryError
from datafactory.orchestration.runs import tracked_session
from datafactory.storage.layout import published_folder

RESOURCE, IO_MANAGER = "datafactory", "datafactory_io_manager"
_FOLDER = "datafactory/folder"
_RUN_SETTINGS = {
    "workers": dg.Field(int, default_value=0, description="Worker processes. 0 shares the usable cores."),
    "cluster": dg.Field(
        str,
        default_value="",
        description="A Ray head's HOST:PORT, `auto`, or `local`. Empty takes the config's `cluster`.",
    ),
    "locked": dg.Field(
        bool, default_value=False, description="Build exactly what the lock file pins, or fail."
    ),
    "stall_seconds": dg.Field(
        float,
        default_value=STALL_SECONDS,
        description="How long a task may show no progress before it is retried.",
    ),
}


class _Sessions(ExitStack):
    """A `Session` for each project that a run builds, opened on first use."""

    def __init__(self, context: dg.InitResourceContext) -> None:
        super().__init__()
        self._context, self._opened = context, dict[int, Session]()

    def of(self, project: Project) -> Session:
        for other in self._opened.values():
            if other.project is not project:
                other.release()  # Two runs that each held one lock and waited for another would never end.
        if id(project) not in self._opened:
            session = Session(project, **self._context.resource_config)
            self.enter_context(tracked_session(self._context, session))
            self._opened[id(project)] = self.enter_context(session)
        return self._opened[id(project)]


@dg.resource(config_schema=_RUN_SETTINGS, description="The workers and locks of one run.")
def sessions(context: dg.InitResourceContext) -> Iterator[_Sessions]:
    with _Sessions(context) as opened:
        yield opened


def session_of(context: dg.AssetExecutionContext, project: Project) -> Session:
    """The run's session for a project. Whoever runs a job in their own process may give one as the resource."""
    resource = getattr(context.resources, RESOURCE)
    return resource if isinstance(resource, Session) else resource.of(project)


class _DatasetLoader(dg.IOManager):
    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """The asset has published its files itself."""

    def load_input(self, context: dg.InputContext) -> dataset.Dataset:
        assert context.upstream_output
        try:
            return dataset.open(context.upstream_output.definition_metadata[_FOLDER])
        except DataFactoryError as error:
            raise dg.Failure(str(error)) from None


@dg.io_manager(description="Gives an asset the newest published version of a dataset, as a `Dataset`.")
def dataset_loader() -> _DatasetLoader:
    return _DatasetLoader()


def loadable(spec: dg.AssetSpec, project: Project, name: str) -> dg.AssetSpec:
    """The spec of a published asset, made so that assets which take it as an input get the `Dataset`."""
    folder = str(published_folder(project, name))
    return spec.merge_attributes(metadata={_FOLDER: folder}).with_io_manager_key(IO_MANAGER)
