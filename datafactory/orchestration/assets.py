"""The three shapes of asset that every kind is made of: a step, the publishing asset, and the card."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg

from datafactory.config import Project
from datafactory.engine.builder import builder_class
from datafactory.engine.progress import ProgressLines
from datafactory.errors import DataFactoryError
from datafactory.orchestration import metadata
from datafactory.orchestration.automation import freshness_policy
from datafactory.orchestration.metadata import Metadata
from datafactory.report.contents import Contents
from datafactory.report.writing import write_card
from datafactory.storage.layout import CARD_PAGE, CARDS_URL, PREVIEW, published_folder
from datafactory.storage.receipt import Check, Receipt, read_receipt

RESOURCE = "datafactory"

Step = Callable[[Any], tuple[object, Metadata]]
"""Does a step's work with the builder. Returns what decides its data version, and what the UI shows."""


@dataclass(frozen=True)
class Output:
    """An asset that is published."""

    name: str
    description: str
    kinds: set[str]


@dataclass(frozen=True)
class DatasetAssets:
    """Makes the assets of one dataset, keyed `<name>/...` in the group `<name>`."""

    project: Project
    name: str

    @property
    def config(self) -> Any:
        return self.project.datasets[self.name]

    def step(
        self,
        asset: str,
        step: Step,
        description: str,
        kinds: set[str],
        deps: Sequence[str | dg.AssetKey] = (),
    ) -> dg.AssetsDefinition:
        """An asset that fills the cache. Failed sources do not fail it: `no_failures` judges them."""

        @dg.multi_asset(specs=[self._spec(asset, description, kinds, deps)], **self._op(asset))
        def body(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
            with self._builder(context) as builder:
                content, shown = step(builder)
            return dg.MaterializeResult(metadata=shown, data_version=metadata.data_version(content))

        return body

    def publish(
        self,
        outputs: Sequence[Output],
        describe: Callable[[Contents], Metadata],
        deps: Sequence[str | dg.AssetKey],
    ) -> dg.AssetsDefinition:
        """Assets that are staged, audited and published together. The checks belong to the first."""
        policy = freshness_policy(self.config)
        specs = [
            self._spec(each.name, each.description, each.kinds, deps, freshness_policy=policy)
            for each in outputs
        ]
        check_specs = [
            dg.AssetCheckSpec(check, asset=specs[0].key, description=description, blocking=True)
            for check, description in builder_class(self.config.kind).CHECKS.items()
        ]

        @dg.multi_asset(specs=specs, check_specs=check_specs, can_subset=True, **self._op(outputs[0].name))
        def body(
            context: dg.AssetExecutionContext,
        ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
            if not context.selected_asset_keys:
                yield from _results(context, self._check_published())
                return
            with self._builder(context) as builder:
                outcome, folder = builder.outcome, builder.publisher.folder
            receipt = outcome.receipt
            if not outcome.published:
                yield from _results(context, receipt.checks, receipt)
                reasons = " ".join(
                    f"{check.name}: {check.detail}" for check in receipt.checks if not check.passed
                )
                raise dg.Failure(f"{self.name} was not published. {reasons}", allow_retries=False)
            contents = builder.contents(folder, receipt)
            shown = metadata.published(contents, outcome) | describe(contents)
            for spec in specs:
                if spec.key in context.selected_asset_keys:
                    version = dg.DataVersion(receipt.fingerprint)
                    yield dg.MaterializeResult(asset_key=spec.key, metadata=shown, data_version=version)
            yield from _results(context, receipt.checks, receipt)

        return body

    def card(self, deps: Sequence[str]) -> dg.AssetsDefinition:
        def step(builder: Any) -> tuple[object, Metadata]:
            folder, receipt = (
                builder.publisher.folder,
                write_card(builder.publisher.folder, builder.build.tell),
            )
            return receipt.fingerprint, {
                "preview": metadata.picture((folder / PREVIEW).read_bytes()),
                "path": dg.MetadataValue.path(str(folder / CARD_PAGE)),
                "version": receipt.version,
            }

        # The link is in the definition, not in a run's record, since each `datafactory ui` has its own port.
        description = "A page that describes the published version, with Markdown and Croissant beside it."
        if served := os.environ.get(CARDS_URL):
            description = f"[Open the card]({served}/{self.name}). {description}"
        return self.step("card", step, description, {"html"}, deps)

    def _spec(
        self, asset: str, description: str, kinds: set[str], deps: Sequence[str | dg.AssetKey], **more: Any
    ) -> dg.AssetSpec:
        keys = [dg.AssetKey([self.name, dep]) if isinstance(dep, str) else dep for dep in deps]
        return dg.AssetSpec(
            [self.name, asset], deps=keys, description=description, group_name=self.name, kinds=kinds, **more
        )

    def _op(self, asset: str) -> dict[str, Any]:
        # The priority finishes one dataset before the next begins, so that each takes its lock once.
        priority = {"dagster/priority": -list(self.project.datasets).index(self.name)}
        return {"name": f"{self.name}__{asset}", "required_resource_keys": {RESOURCE}, "op_tags": priority}

    @contextmanager
    def _builder(self, context: dg.AssetExecutionContext) -> Iterator[Any]:
        session, log = getattr(context.resources, RESOURCE), ProgressLines(context.log.info)
        session.listeners.append(log)
        try:
            with session.open(self.name) as builder:
                yield builder
        except DataFactoryError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        finally:
            session.listeners.remove(log)

    def _check_published(self) -> list[Check]:
        folder = published_folder(self.project, self.name)
        receipt = read_receipt(folder)
        if receipt is None:
            raise dg.Failure(f"{self.name} is not published yet, so there is nothing to check.")
        return builder_class(receipt.kind).run_checks(folder, receipt)


def _results(
    context: dg.AssetExecutionContext, checks: Sequence[Check], receipt: Receipt | None = None
) -> Iterator[dg.AssetCheckResult]:
    selected = {key.name: key.asset_key for key in context.selected_asset_check_keys}
    for check in checks:
        if check.name in selected:
            shown: Metadata = {"found": check.detail}
            if check.name == "no_failures" and receipt and receipt.failed:
                shown["failures"] = metadata.failures(receipt.failures)
            yield dg.AssetCheckResult(
                asset_key=selected[check.name], check_name=check.name, passed=check.passed, metadata=shown
            )
