"""gameagents doctor"""

import dataclasses

import click

from gameagents.cli import options
from gameagents.components import Finding
from gameagents.errors import printable
from gameagents.files import strict_json
from gameagents.registry import Registry

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@options.plugin
@options.as_json
def command(plugins: tuple[str, ...], as_json: bool) -> None:
    """Check versions, devices, plugins and games, and say how to mend what is wrong."""
    from gameagents.doctor import examine

    with options.stdout_reserved():
        findings = list(examine(Registry(plugins)))
    show_findings(findings, as_json)


def show_findings(findings: list[Finding], as_json: bool) -> None:
    """Print them, and exit with status 1 if any is a problem."""
    if as_json:
        click.echo(strict_json({"findings": [dataclasses.asdict(finding) for finding in findings]}))
    else:
        for finding in findings:
            mark = click.style(f"{finding.status:8}", fg=_COLOURS[finding.status])
            click.echo(f"{mark} {printable(f'{finding.subject}: {finding.detail}')}")
            if finding.remedy:
                options.echo(f"{'':8} {finding.remedy}")
    click.get_current_context().exit(1 if any(finding.status == "problem" for finding in findings) else 0)
