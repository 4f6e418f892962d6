"""The two ways in which a command ends early."""

from importlib.util import find_spec


class UserError(Exception):
    """Something the user must fix. The message names the cause and the remedy. Exit status 2."""


class Stopped(Exception):
    """The work cannot go on for now (a cap, an outage). What exists is written. Exit status 3."""


def require(extra: str, *modules: str) -> None:
    """Name a missing extra before any work starts."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UserError(
            f"This needs the '{extra}' extra ({', '.join(missing)} missing). "
            f'In the ds2dspy folder, run: pip install ".[{extra}]"'
        )
