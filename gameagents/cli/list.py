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
    for kind, paths in {"configs": registry.configs(), "zoo": registry.zoo()}.items():
        listing[kind] = [_file_entry(name, path) for name, path in sorted(paths.items())]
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


def _file_entry(name: str, path: Path) -> dict[str, str]:
    """Its description is the opening comment of the config, which for an agent lies beside it."""
    config = path if path.suffix == ".gin" else path.with_name("config.gin")
    text = config.read_text(encoding="utf-8-sig", errors="replace") if config.is_file() else ""
    comment = text.partition("\n")[0].removeprefix("#").strip() if text.startswith("#") else ""
    return {"name": name, "description": comment, "path": str(path)}
