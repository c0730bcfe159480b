"""A dataset's assets: one for each of its steps, and its card. They are keyed `<name>/...`, after any prefix."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg

from datafactory.config import Project
from datafactory.dataset import open as open_dataset
from datafactory.dataset import run_checks
from datafactory.engine.progress import ProgressLines
from datafactory.engine.records import Record
from datafactory.engine.runner import Runner
from datafactory.engine.steps import Step, kind_of
from datafactory.errors import DataFactoryError, Outage
from datafactory.kinds.common.user_checks import all_checks, run_user_checks
from datafactory.orchestration import metadata
from datafactory.orchestration.automation import freshness_policy
from datafactory.orchestration.names import UNPREFIXED, Names
from datafactory.orchestration.resources import RESOURCE, loadable, session_of
from datafactory.report.writing import write_card
from datafactory.storage.layout import CARD_PAGE, CARDS_URL, PREVIEW, published_folder
from datafactory.storage.receipt import Check, Receipt, read_receipt

_DATA_VERSION_TAG = "dagster/data_version"


def dataset_assets(project: Project, name: str, names: Names = UNPREFIXED) -> list[dg.AssetsDefinition]:
    *steps, last = kind_of(project.datasets[name]).steps(project, name)
    assets = _Assets(project, name, names)
    return [*map(assets.step, steps), assets.publishing(last), assets.card(list(last.publishes))]


@dataclass(frozen=True)
class _Assets:
    project: Project
    name: str
    names: Names

    def step(self, step: Step) -> dg.AssetsDefinition:
        """Failed sources do not fail the asset: the check `no_failures` judges them."""
        spec = self._spec(step.name, step.description, step.technology, self._deps(step))

        @dg.multi_asset(specs=[spec], **self._op(step.name))
        def body(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
            with self._runner(context) as runner:
                record = self._run(context, runner, step)
            shown = metadata.shown(record.summary.shown, is_reused=step.name not in runner.made)
            return dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(record.fingerprint))

        return body

    def publishing(self, step: Step) -> dg.AssetsDefinition:
        """Assets that are staged, audited and published together. The checks belong to the first."""
        config = self.project.datasets[self.name]
        specs = [
            self._spec(
                asset, description, technology, self._deps(step), freshness_policy=freshness_policy(config)
            )
            for asset, (description, technology) in step.publishes.items()
        ]
        specs = [loadable(spec, self.project, self.name) for spec in specs]
        check_specs = [
            dg.AssetCheckSpec(check, asset=specs[0].key, description=description, blocking=True)
            for check, description in all_checks(config).items()
        ]

        @dg.multi_asset(specs=specs, check_specs=check_specs, can_subset=True, **self._op(step.name))
        def body(
            context: dg.AssetExecutionContext,
        ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
            if not context.selected_asset_keys:
                yield from _results(context, self._check_published())
                return
            with self._runner(context) as runner:
                self._run(context, runner, step)
            outcome = session_of(context, self.project).results[self.name].outcome
            assert outcome
            receipt = outcome.receipt
            if not outcome.published:
                yield from _results(context, receipt.checks, receipt)
                reasons = " ".join(
                    f"{check.name}: {check.detail}" for check in receipt.checks if not check.passed
                )
                raise dg.Failure(f"{self.name} was not published. {reasons}", allow_retries=outcome.outage)
            shown = metadata.published(runner.build.publisher.folder, outcome)
            for spec in specs:
                if spec.key in context.selected_asset_keys:
                    version = dg.DataVersion(receipt.fingerprint)
                    yield dg.MaterializeResult(asset_key=spec.key, metadata=shown, data_version=version)
            yield from _results(context, receipt.checks, receipt)

        return body

    def card(self, published: Sequence[str]) -> dg.AssetsDefinition:
        # The link and the picture are in the definition and not in a run's record: each `datafactory ui` has its
        # own port, and a picture in the run history would outlive an erased source.
        description = "A page that describes the published version, with Markdown and Croissant beside it."
        if served := os.environ.get(CARDS_URL):
            card = f"{served}/{self.name}"
            description = f"[Open the card]({card}). {description}\n\n![Samples]({card}/{PREVIEW})"
        spec = self._spec(
            "card", description, "html", [self.names.key(self.name, each) for each in published]
        )

        @dg.multi_asset(specs=[spec], **self._op("card"))
        def body(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
            with self._runner(context) as runner:
                folder = runner.build.publisher.folder
                receipt = write_card(folder, runner.build.tell)
            return dg.MaterializeResult(
                metadata={"path": dg.MetadataValue.path(str(folder / CARD_PAGE)), "version": receipt.version},
                data_version=dg.DataVersion(receipt.fingerprint),
            )

        return body

    def _run(self, context: dg.AssetExecutionContext, runner: Runner, step: Step) -> Record:
        """An earlier step that has to be run first is reported too, so that the lineage stays true."""

        def report(earlier: Step, record: Record) -> None:
            shown = metadata.shown(record.summary.shown, is_reused=False)
            tags = {_DATA_VERSION_TAG: record.fingerprint}
            context.log_event(
                dg.AssetMaterialization(self.names.key(self.name, earlier.name), metadata=shown, tags=tags)
            )

        if step.publishes and context.retry_number:  # Only the first step downloads again what has failed.
            first = next(iter(runner.steps.values()))
            report(first, runner.run(first.name))
        return runner.run(step.name, report)

    def _deps(self, step: Step) -> list[dg.AssetKey]:
        return [
            self.names.key(*each) for each in (*((self.name, name) for name in step.inputs), *step.upstream)
        ]

    def _spec(
        self, asset: str, description: str, technology: str, deps: Sequence[dg.AssetKey], **more: Any
    ) -> dg.AssetSpec:
        return dg.AssetSpec(
            self.names.key(self.name, asset),
            deps=deps,
            description=description,
            group_name=self.names.prefixed(self.name),
            kinds={technology},
            **more,
        )

    def _op(self, asset: str) -> dict[str, Any]:
        # The priority finishes one dataset before the next begins, so that each takes its lock once.
        priority = {"dagster/priority": -list(self.project.datasets).index(self.name)}
        return {
            "name": self.names.prefixed(f"{self.name}__{asset}"),
            "required_resource_keys": {RESOURCE},
            "op_tags": priority,
        }

    @contextmanager
    def _runner(self, context: dg.AssetExecutionContext) -> Iterator[Runner]:
        try:
            session, log = session_of(context, self.project), ProgressLines(context.log.info)
            session.listeners.append(log)
            try:
                with session.open(self.name) as runner:
                    yield runner
            finally:
                session.listeners.remove(log)
        except DataFactoryError as error:
            raise dg.Failure(str(error), allow_retries=isinstance(error, Outage)) from None

    def _check_published(self) -> list[Check]:
        folder = published_folder(self.project, self.name)
        receipt = read_receipt(folder)
        if receipt is None:
            raise dg.Failure(f"{self.name} is not published yet, so there is nothing to check.")
        return [*run_checks(folder, receipt), *run_user_checks(self.project, self.name, open_dataset(folder))]


def _results(
    context: dg.AssetExecutionContext, checks: Sequence[Check], receipt: Receipt | None = None
) -> Iterator[dg.AssetCheckResult]:
    selected = {key.name: key.asset_key for key in context.selected_asset_check_keys}
    for check in checks:
        if check.name in selected:
            shown: metadata.Metadata = {"found": check.detail}
            if check.name == "no_failures" and receipt and receipt.failed:
                rows = ((each.source, each.reason) for each in receipt.failures)
                shown["failures"] = metadata.table(["source", "reason"], rows)
            yield dg.AssetCheckResult(
                asset_key=selected[check.name], check_name=check.name, passed=check.passed, metadata=shown
            )
