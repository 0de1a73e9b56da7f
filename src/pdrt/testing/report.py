"""A pytest plugin that prints which core ops each backend ran: `pytest -p pdrt.testing.report`."""

from contextlib import ExitStack

import pytest

from pdrt.testing.usage import OpUsage, counting_ops

_USAGE = pytest.StashKey[dict[str, OpUsage]]()


def pytest_configure(config: pytest.Config) -> None:
    stack = ExitStack()
    config.stash[_USAGE] = stack.enter_context(counting_ops())
    config.add_cleanup(stack.close)


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter", config: pytest.Config) -> None:
    for name, usage in config.stash[_USAGE].items():
        terminalreporter.section(f"core ops run on the backend {name}")
        terminalreporter.write_line(str(usage))
