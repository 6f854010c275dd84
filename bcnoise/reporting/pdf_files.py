"""Write figures as PDF, with their font embedded."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from fontTools import subset
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.text import Text

from bcnoise.core.files import write_file
from bcnoise.reporting.charts import encode


def write_pdfs(folder: Path, figures: Mapping[str, Figure]) -> None:
    """Write each figure as a PDF. Call it after they have been drawn once, so that their ticks have labels.

    Matplotlib cuts the font down anew for each file, which takes longer than drawing it. So it is given a font that
    has already been cut down to the characters of all of them.
    """
    texts = [text for figure in figures.values() for text in figure.findobj(Text)]
    if not texts:
        return
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        font = _font_with("".join(text.get_text() for text in texts), Path(scratch, "font.ttf"))
        for text in texts:
            text.get_fontproperties().set_file(font)
        for name, figure in figures.items():
            write_file(folder / f"{name}.pdf", encode(figure, "pdf"))
        for text in texts:
            text.get_fontproperties().set_file(None)


def _font_with(characters: str, path: Path) -> Path:
    options = subset.Options(hinting=False, glyph_names=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]
    with subset.load_font(str(findfont(FontProperties())), options) as font:
        cutter = subset.Subsetter(options)
        cutter.populate(text=f"{characters} lp0123456789−")  # Matplotlib measures a line's height by "lp"
        cutter.subset(font)
        font.save(path)
    return path
