"""gameagents list"""

import dataclasses
from pathlib import Path
from typing import Any

import click
from rich.table import Table

from gameagents.cli import options
from gameagents.errors import printable
from gameagents.files import strict_json
from gameagents.registry import Registry


@click.command()
@options.plugin
@options.as_json
def command(plugins: tuple[str, ...], as_json: bool) -> None:
    """Show the installed games, models, learners, configs and trained agents."""
    with options.stdout_reserved():
        registry = Registry(plugins)
    listing: dict[str, list[dict[str, Any]]] = {
        kind: [
            {"name": name, "description": item.description, "plugin": registry.suppliers[kind, name]}
            for name, item in getattr(registry, kind).items()
        ]
        for kind in ("games", "models", "learners")
    }
    listing["configs"] = [
        {"name": name, "description": _opening_comment(path), "path": str(path)}
        for name, path in sorted(registry.configs().items())
    ]
    listing["zoo"] = [
        {"name": name, "description": _opening_comment(path.with_name("config.gin")), "path": str(path)}
        for name, path in sorted(registry.zoo().items())
    ]
    if as_json:
        click.echo(strict_json({**listing, "failures": [dataclasses.asdict(f) for f in registry.failures]}))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for kind, items in listing.items():
        table.add_row(kind.capitalize(), style="bold")
        for item in items:
            table.add_row(printable(f"  {item['name']}"), printable(item["description"]))
    options.console().print(table)


def _opening_comment(path: Path) -> str:
    if not path.is_file():
        return ""
    first_line = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0]
    return first_line.removeprefix("#").strip() if first_line.startswith("#") else ""
