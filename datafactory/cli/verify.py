"""`datafactory verify`."""

from datafactory.cli.targets import resolve
from datafactory.cli.terminal import out, print_table, say, short_path
from datafactory.errors import ConfigError
from datafactory.formats.checks import Foreign


def run(target: str, deep: bool) -> int:
    path, found = resolve(target)
    if isinstance(found, Foreign):
        if deep:
            raise ConfigError(f"{target} has no receipt, so there are no hashes for --deep to compare with.")
        checks = found.audit()
    else:
        checks = found.verify(deep)
    print_table(
        ["", "", ""], [("passed" if each.passed else "FAILED", each.name, each.detail) for each in checks]
    )
    failed = sum(not check.passed for check in checks)
    verdict = f"{failed} of {len(checks)} checks failed" if failed else f"all {len(checks)} checks passed"
    say(f"{short_path(path)}: {verdict}", "bold red" if failed else "bold green", out)
    return int(failed > 0)
