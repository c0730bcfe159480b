"""The Dagster component, for projects that are laid out by `dg`."""

import dagster as dg
from pydantic import BaseModel, Field

from datafactory.config.project import FILE_NAME, absolute
from datafactory.orchestration.defs import build_defs


class _Attributes(BaseModel):
    config: str = Field(
        FILE_NAME, description="The config file, as a path from the root of the Dagster project."
    )
    key_prefix: str | None = Field(
        None, description="Goes before asset keys and the names of groups, jobs, schedules and sensors."
    )


class _Scaffolder(dg.Scaffolder[_Attributes]):
    @classmethod
    def get_scaffold_params(cls) -> type[_Attributes]:
        return _Attributes

    def scaffold(self, request: dg.ScaffoldRequest[_Attributes]) -> None:
        dg.scaffold_component(request, request.params.model_dump(exclude_none=True))


@dg.scaffold_with(_Scaffolder)
class DatafactoryComponent(dg.Component, dg.Model, dg.Resolvable, _Attributes):
    """The assets, checks, jobs, schedules and sensors of the datasets in a datafactory config file."""

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_defs(absolute(context.project_root, self.config), self.key_prefix)
