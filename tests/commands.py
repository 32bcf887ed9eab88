"""Run the command line within the tests' process."""

from click.testing import CliRunner

from c2c_fast.cli.commands import c2c as command


def attempt(line):
    return CliRunner().invoke(command, line, catch_exceptions=False)


def run(line, status=0):
    result = attempt(line)
    assert result.exit_code == status, result.output
    return result
