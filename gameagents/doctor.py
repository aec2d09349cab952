"""Examines the installation."""

import importlib.metadata
import platform
import shutil
from collections.abc import Iterator

from packaging.requirements import Requirement

from gameagents.components import Finding
from gameagents.registry import Registry


def examine(registry: Registry) -> Iterator[Finding]:
    yield Finding("Python", "ok", f"{platform.python_version()} on {platform.platform()}")
    yield from _packages()
    yield from _devices()
    for failure in registry.failures:
        remedy = f"Upgrade or uninstall it, or switch it off with GAMEAGENTS_DISABLE={failure.name}."
        yield Finding(f"plugin {failure.name}", "problem", failure.error, remedy)
    counts = (f"{len(getattr(registry, kind))} {kind}" for kind in ("games", "models", "learners"))
    yield Finding("plugins", "ok", ", ".join(counts))
    yield from registry.findings()


def _packages() -> Iterator[Finding]:
    sound = [f"gameagents {importlib.metadata.version('gameagents')}"]
    for requirement in map(Requirement, importlib.metadata.requires("gameagents") or ()):
        if requirement.marker is not None and not requirement.marker.evaluate({"extra": ""}):
            continue
        remedy = f"Run: pip install '{requirement}'"
        try:
            version = importlib.metadata.version(requirement.name)
        except importlib.metadata.PackageNotFoundError:
            yield Finding(requirement.name, "problem", "not installed", remedy)
            continue
        if requirement.specifier.contains(version, prereleases=True):
            sound.append(f"{requirement.name} {version}")
        else:
            detail = f"{version} is outside {requirement.specifier}"
            yield Finding(requirement.name, "problem", detail, remedy)
    yield Finding("packages", "ok", ", ".join(sound))


def _devices() -> Iterator[Finding]:
    try:
        import torch

        from gameagents.devices import default_threads
    except (ImportError, OSError) as error:
        remedy = "Run: pip install --force-reinstall torch"
        yield Finding("torch", "problem", f"cannot be imported: {error}", remedy)
        return
    yield Finding("CPU", "ok", f"{default_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    if torch.cuda.is_available():
        yield Finding("CUDA", "ok", torch.cuda.get_device_name())
    elif torch.version.cuda is None:
        remedy = "If this machine has an NVIDIA GPU, install a CUDA build of torch."
        yield Finding("CUDA", "note", "this build of torch is for the CPU, which is enough", remedy)
    else:
        has_driver = shutil.which("nvidia-smi")
        remedy = "Check the driver with nvidia-smi." if has_driver else "A GPU needs NVIDIA's driver."
        yield Finding("CUDA", "note", "no device found, so training uses the CPU", remedy)
