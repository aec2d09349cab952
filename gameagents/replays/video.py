"""Writes a replay as a GIF or an MP4."""

import itertools
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imageio_ffmpeg
from PIL import Image

from gameagents.agents import Agent
from gameagents.errors import InputError
from gameagents.files import atomic_file, require_folder
from gameagents.registry import Registry
from gameagents.replays.frames import Painter
from gameagents.replays.scenes import scenes
from gameagents.storage.replay_file import Replay

MAX_GIF_FRAMES = 1000  # Pillow holds them all in memory
_LAST_FRAME_SECONDS = 1.5


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"{path}: a video's name must end in .gif or .mp4")
    require_folder(path)


def frames(
    replay: Replay,
    registry: Registry,
    *,
    agent: Agent | None = None,
    game: str | None = None,
    max_steps: int | None = None,
    max_frames: int | None = None,
) -> Iterator[Image.Image]:
    """One for each step and one for the end; or evenly chosen ones, if that would be over `max_frames`."""
    last = min(replay.header.steps, max_steps or replay.header.steps)
    stride = math.ceil(last / (max_frames - 1)) if max_frames else 1
    painter = Painter(replay.header, str(replay.header.player.get("name")))
    for scene in itertools.islice(scenes(replay, registry, agent, game), last + 1):
        if scene.number % stride == 0 or scene.number == last:
            yield painter.paint(scene)


def render_replay(replay: Replay, out: Path, registry: Registry, fps: float = 10, **options: Any) -> int:
    """Give the number of frames. `options` are those of `frames`."""
    is_gif = out.suffix.lower() == ".gif"
    pictures = frames(replay, registry, max_frames=MAX_GIF_FRAMES if is_gif else None, **options)
    return (_write_gif if is_gif else _write_mp4)(pictures, out, fps)


def _write_gif(pictures: Iterator[Image.Image], out: Path, fps: float) -> int:
    first, *others = (picture.quantize(255, Image.Quantize.FASTOCTREE) for picture in pictures)
    durations = [1000 / fps] * len(others) + [1000 * max(_LAST_FRAME_SECONDS, 1 / fps)]
    with atomic_file(out) as file:
        first.save(file, "GIF", save_all=True, append_images=others, duration=durations, loop=0)
    return len(durations)


def _write_mp4(pictures: Iterator[Image.Image], out: Path, fps: float) -> int:
    first, count = next(pictures), 0
    # ffmpeg reads meaning into names such as "-x" and "http:", so it never sees the user's.
    with tempfile.TemporaryDirectory() as folder, atomic_file(out) as file:
        video = Path(folder, "video.mp4")
        encoder = imageio_ffmpeg.write_frames(str(video), first.size, fps=fps, quality=7, macro_block_size=2)
        encoder.send(None)
        try:
            for picture in itertools.chain([first], pictures):
                encoder.send(picture.tobytes())
                count += 1
        finally:
            encoder.close()
        file.write(video.read_bytes())
    return count
