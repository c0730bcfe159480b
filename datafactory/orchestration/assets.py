"""A dataset's assets: one for each of its steps, and its card. They are keyed `<name>/...`, after any prefix."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import dagster as dg

from datafactory.config import Project
from datafactory.engine.progress import ProgressLines
from datafactory.engine.records import Record
from datafactory.engine.runner import Runner
from datafactory.engine.session import Outcome
from datafactory.engine.steps import Step
from datafactory.errors import DataFactoryError, Outage
from datafactory.kinds.common.user_checks import all_checks
from datafactory.orchestration import checks, columns, metadata
from datafactory.orchestration.automation import freshness_policy
from datafactory.orchestration.lineage import CARD, Lineage, is_left_out, report
from datafactory.orchestration.names import UNPREFIXED, Names
from datafactory.orchestration.observing import gathered_observations
from datafactory.orchestration.resources import RESOURCE, loadable, session_of
from datafactory.report.contents import contents_of
from datafactory.report.writing import write_card
from datafactory.storage.layout import CARDS_URL, PREVIEW

Context = dg.AssetExecutionContext


def dataset_assets(project: Project, name: str, names: Names = UNPREFIXED) -> list[dg.AssetsDefinition]:
    """Those that a build materializes. The first of them depends on `observing.inputs_asset`."""
    assets = _Assets(project, name, names)
    *steps, last = assets.lineage.steps
    return [*map(assets.step, steps), assets.publishing(last), assets.card(last)]


class _Assets:
    def __init__(self, project: Project, name: str, names: Names) -> None:
        self.project, self.name, self.names = project, name, names
        self.lineage = Lineage(project, name, names)

    def step(self, step: Step) -> dg.AssetsDefinition:
        """Failed sources do not fail the asset: the check `no_failures` judges them."""
        spec = self._spec(step.name, step.name, step.description, step.technology, self.lineage.deps(step))

        @dg.multi_asset(specs=[spec], **self._op(step.name))
        def body(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
            with self._runner(context) as runner:
                record = self._run(context, runner, step)
                return dg.MaterializeResult(
                    metadata=_step_page(runner, step, is_reused=step.name not in runner.made),
                    data_version=dg.DataVersion(record.fingerprint),
                    tags=self.lineage.step_tags(context.instance, step, record, record.fingerprint),
                )

        return body

    def publishing(self, step: Step) -> dg.AssetsDefinition:
        """Assets that are staged, audited and published together. The checks belong to the first."""
        config, deps = self.project.datasets[self.name], self.lineage.deps(step)
        why = f"When it is unsynced, `{self.lineage.inputs_key.to_user_string()}` says why."
        specs = [
            self._spec(
                asset, step.name, f"{text} {why}", technology, deps, freshness_policy=freshness_policy(config)
            )
            for asset, (text, technology) in step.publishes.items()
        ]
        specs = [loadable(spec, self.project, self.name) for spec in specs]
        checked = specs[0].key
        check_specs = [
            dg.AssetCheckSpec(check, asset=checked, description=description, blocking=True)
            for check, description in all_checks(config).items()
        ]

        @dg.multi_asset(specs=specs, check_specs=check_specs, can_subset=True, **self._op(step.name))
        def body(
            context: dg.AssetExecutionContext,
        ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
            if not context.selected_asset_keys:
                selected = {key.name for key in context.selected_asset_check_keys}
                results = checks.audit(self.project, self.name, step, checked)
                yield from (result for result in results if result.check_name in selected)
                return
            with self._runner(context) as runner:
                if (
                    context.retry_number
                ):  # Sources whose host was away are tried again only by the first step.
                    first = self.lineage.steps[0]
                    self._report(context, runner, first, self._run(context, runner, first), is_new=True)
                self._run(context, runner, step)
            outcome = session_of(context, self.project).results[self.name].outcome
            assert outcome
            receipt = outcome.receipt
            if not outcome.published:
                yield from checks.results(checked, receipt, receipt.checks, "a build that was not published")
                failed = (f"{check.name}: {check.detail}" for check in receipt.checks if not check.passed)
                raise dg.Failure(
                    f"{self.name} was not published. {' '.join(failed)}", allow_retries=outcome.outage
                )
            yield from self._published(context, runner, step, outcome)
            yield from checks.results(checked, receipt, receipt.checks, f"version {receipt.version}")
            self._follow_with_card(context, outcome)

        return body

    def card(self, publishing: Step) -> dg.AssetsDefinition:
        # The link and the picture are in the definition and not in a run's record: each `datafactory ui` has its
        # own port, and a picture in the run history would outlive an erased source.
        description = "A page that describes the published version, with Markdown and Croissant beside it."
        if served := os.environ.get(CARDS_URL):
            card = f"{served}/{self.name}"
            description = f"[Open the card]({card}). {description}\n\n![Samples]({card}/{PREVIEW})"
        spec = self._spec(CARD, CARD, description, "html", list(map(self.lineage.key, publishing.publishes)))

        @dg.multi_asset(specs=[spec], **self._op(CARD))
        def body(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
            with self._runner(context) as runner:
                publisher = runner.build.publisher
                current = publisher.current()
                if problem := current and checks.missing(self.project, self.name, publishing, current):
                    raise DataFactoryError(problem)
                receipt = write_card(publisher.folder, runner.build.tell)
                return dg.MaterializeResult(
                    metadata=metadata.of_card(publisher.folder, receipt),
                    data_version=dg.DataVersion(receipt.fingerprint),
                    tags=self.lineage.card_tags(receipt.fingerprint),
                )

        return body

    def _run(self, context: Context, runner: Runner, step: Step) -> Record:
        record = runner.run(step.name, partial(self._report, context, runner))
        self._observe(context, step, record)
        return record

    def _report(self, context: Context, runner: Runner, step: Step, record: Record, is_new: bool) -> None:
        """Make the page of an earlier step describe the record that this run uses."""
        key = self.lineage.key(step.name)
        if is_new:
            self._observe(context, step, record)
        if is_new or is_left_out(context, key):
            tags = self.lineage.step_tags(context.instance, step, record, record.fingerprint)
            report(context, key, tags, partial(_step_page, runner, step, not is_new), is_new)

    def _observe(self, context: Context, step: Step, record: Record) -> None:
        if step.observes:
            for event in gathered_observations(context.instance, self.lineage.inputs_key, record):
                context.log_event(event)

    def _published(
        self, context: Context, runner: Runner, step: Step, outcome: Outcome
    ) -> Iterator[dg.MaterializeResult[None]]:
        """All the assets change in one step, so those that were not selected are recorded too."""
        version, contents = outcome.receipt.fingerprint, contents_of(runner.build.publisher.folder)
        tags = self.lineage.step_tags(context.instance, step, runner.records[step.name], version)
        records = {name: runner.records[name] for name in runner.steps if name in runner.records}
        shown = metadata.of_published(contents, outcome.changed, records.values())
        shown |= columns.of_published(contents, records, self.lineage.key)
        for key in map(self.lineage.key, step.publishes):
            if key in context.selected_asset_keys:
                yield dg.MaterializeResult(
                    asset_key=key, metadata=shown, data_version=dg.DataVersion(version), tags=tags
                )
            else:
                report(context, key, tags, shown.copy, outcome.changed)

    def _follow_with_card(self, context: Context, outcome: Outcome) -> None:
        """The card lies among the published files, so it must describe them even if the run leaves it out."""
        with self._runner(context) as runner:
            folder, key = runner.build.publisher.folder, self.lineage.key(CARD)
            receipt = write_card(folder, runner.build.tell if is_left_out(context, key) else lambda _: None)
            if is_left_out(context, key):
                tags = self.lineage.card_tags(receipt.fingerprint)
                report(context, key, tags, partial(metadata.of_card, folder, receipt), outcome.changed)

    def _spec(
        self,
        asset: str,
        step: str,
        description: str,
        technology: str,
        deps: Sequence[dg.AssetKey],
        **more: Any,
    ) -> dg.AssetSpec:
        return dg.AssetSpec(
            self.lineage.key(asset),
            deps=deps,
            description=description,
            group_name=self.names.prefixed(self.name),
            kinds={technology},
            code_version=self.lineage.code_versions[step],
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
    def _runner(self, context: Context) -> Iterator[Runner]:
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


def _step_page(runner: Runner, step: Step, is_reused: bool) -> metadata.Metadata:
    return metadata.of_step(runner, step, is_reused) | columns.of_step(runner.records[step.name])
