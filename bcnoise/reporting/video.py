"""Film expert and imitator side by side, from the same start."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bcnoise.core.errors import InputError, describe
from bcnoise.core.notices import warn
from bcnoise.core.policy import Actor, one_blas_thread
from bcnoise.core.progress import progress
from bcnoise.evaluation.measurement import Measurement
from bcnoise.sim.camera import HOW_TO_RENDER, draw_without_a_display
from bcnoise.sim.environment import Environment
from bcnoise.sim.loop import Rollout, run_frames
from bcnoise.sim.plan import EpisodePlan

_MOST_FRAMES_PER_SECOND = 30
_WIDTH = 480  # of each side
_CAPTION_HEIGHT = 32

Frame = tuple[bytes, float]  # a JPEG picture, and the return so far


def check_renders(env: Environment, actor: Actor) -> None:
    """Refuse, before any long work, an environment that cannot draw itself here."""
    if not env.seeded:
        warn(f"{env.id} cannot repeat an episode, so the videos show new ones, not the typical and the worst.")
    draw_without_a_display()
    try:
        with closing(run_frames(Rollout(env, actor, 0, "monitoring", [0]), 1)) as frames:
            picture, _ = next(frames)
        if picture.ndim != 3:
            raise ValueError("render() gave no picture")
    except ValueError as error:
        raise InputError(f"Cannot film {env.id}: {HOW_TO_RENDER}. ({describe(error)})") from error


def film_pair(folder: Path, plan: EpisodePlan, expert: Actor, imitator: Actor, measurement: Measurement) -> None:
    """Film the imitator's median and worst episodes without noise."""
    assert measurement.clean.imitator is not None
    order = np.argsort(measurement.clean.imitator.total, kind="stable").tolist()
    rate = plan.env.frame_rate or _MOST_FRAMES_PER_SECOND
    every = math.ceil(rate / _MOST_FRAMES_PER_SECOND)
    with one_blas_thread(), progress("Filming", 2, "episodes") as advance:
        for name, index in (("typical", order[len(order) // 2]), ("worst", order[0])):
            sides = {
                role: iter(_film(replace(plan.rollout(actor, role), indices=[index]).unfilmed(), every))
                for role, actor in (("expert", expert), ("imitator", imitator))
            }
            _encode(folder / f"{name}.mp4", _side_by_side(sides), rate / every)
            advance(1)


def _film(rollout: Rollout, every: int) -> list[Frame]:
    """Film one side to its end before the other starts, since closing a MuJoCo renderer blacks out any other."""
    frames = []
    for picture, total in run_frames(rollout, every):
        rows, columns = picture.shape[:2]
        height = 2 * round(_WIDTH * rows / columns / 2)  # H.264 takes even sizes only
        content = io.BytesIO()
        image = Image.fromarray(picture.astype(np.uint8)).convert("RGB")
        image.resize((_WIDTH, height)).save(content, "jpeg", quality=95)
        frames.append((content.getvalue(), total))
    return frames


def _side_by_side(sides: Mapping[str, Iterator[Frame]]) -> Iterator[Image.Image]:
    """Join the two sides' frames. The side that ends first holds its last picture."""
    font = ImageFont.load_default(18)
    shown: dict[str, Frame] = {}
    while fresh := {role: frame for role, frames in sides.items() if (frame := next(frames, None))}:
        shown |= fresh
        height = Image.open(io.BytesIO(shown["expert"][0])).height
        canvas = Image.new("RGB", (2 * _WIDTH + 4, height + _CAPTION_HEIGHT), "#333333")
        for left, (role, (picture, total)) in zip((0, _WIDTH + 4), shown.items(), strict=True):
            canvas.paste(Image.open(io.BytesIO(picture)), (left, _CAPTION_HEIGHT))
            ImageDraw.Draw(canvas).text((left + 8, 5), f"{role}: return {total:,.0f}", "white", font)
        yield canvas


def _encode(path: Path, pictures: Iterator[Image.Image], rate: float) -> None:
    partial = path.with_name(f".{path.name}.partial").absolute()
    first = next(pictures)
    options = {"fps": rate, "macro_block_size": 2, "output_params": ["-f", "mp4"], "ffmpeg_log_level": "error"}
    with closing(imageio_ffmpeg.write_frames(str(partial), first.size, **options)) as encoder:
        encoder.send(None)
        encoder.send(first.tobytes())
        for picture in pictures:
            encoder.send(picture.tobytes())
    partial.replace(path)
